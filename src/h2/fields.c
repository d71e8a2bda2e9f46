#include "h2/fields.h"

void fields_add(struct fields *fields, struct bytes name, struct bytes value)
{
    buffer_append(&fields->text, name.data, name.len);
    buffer_append(&fields->text, "", 1);
    buffer_append(&fields->text, value.data, value.len);
    buffer_append(&fields->text, "", 1);
}

void fields_add_text(struct fields *fields, const char *name, const char *value)
{
    fields_add(fields, bytes_of_string(name), bytes_of_string(value));
}

bool fields_next(const struct fields *fields, size_t *position, const char **name,
                 const char **value)
{
    if (*position >= fields->text.len)
        return false;
    *name = (const char *)fields->text.data + *position;
    *value = *name + strlen(*name) + 1;
    *position += (size_t)(*value - *name) + strlen(*value) + 1;
    return true;
}

const char *fields_get(const struct fields *fields, const char *name)
{
    const char *key, *value;

    for (size_t position = 0; fields_next(fields, &position, &key, &value);) {
        if (streq(key, name))
            return value;
    }
    return NULL;
}

void fields_fini(struct fields *fields)
{
    buffer_fini(&fields->text);
}
