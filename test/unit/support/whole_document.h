/* A document that is parsed all at once, or NULL. */
#pragma once

#include "config/document.h"

static inline struct document *document_parse(const char *name, struct bytes text,
                                              struct error *err)
{
    struct document *document = document_open(name, text, err);

    while (document != NULL && document->root == NULL) {
        if (!document_step(document, err)) {
            document_free(document);
            return NULL;
        }
    }
    return document;
}
