#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void error_set(struct error *err, enum error_kind kind, const char *format, ...)
{
    char text[sizeof(err->text)]; /* An argument may be err->text itself. */
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    err->kind = kind;
    text_printable(err->text, sizeof(err->text), text);
}

void error_prefix(struct error *err, const char *format, ...)
{
    char context[sizeof(err->text) / 2];
    va_list args;

    va_start(args, format);
    vsnprintf(context, sizeof(context), format, args);
    va_end(args);
    error_set(err, err->kind, "%s: %s", context, err->text);
}
