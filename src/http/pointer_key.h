/* Returned by value, so that `pointer_key(p).text` can be a map's key. */
#pragma once

#include <stdio.h>

struct pointer_key {
    char text[24];
};

static inline struct pointer_key pointer_key(const void *pointer)
{
    struct pointer_key key;

    snprintf(key.text, sizeof(key.text), "%p", pointer);
    return key;
}
