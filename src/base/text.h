/* Checks and small conversions for text from outside. */
#pragma once

#include "base/bytes.h"

/* Valid UTF-8 without a NUL. */
bool text_is_valid(struct bytes text);

/* Copies `text`, cut to fit, with '?' for whatever a terminal or log could take as a command:
 * control characters, direction overrides and invalid UTF-8. Returns `out`. */
char *text_printable(char *out, size_t size, const char *text);

/* Up to 63 lower-case letters, digits, '-' and '_'. */
bool text_is_datacenter(const char *text);
/* One to 63 lower-case letters, digits and inner hyphens. */
bool text_is_dns_label(const char *text);

/* Whether it begins with the byte order mark of UTF-16, as what PowerShell saves does. */
bool text_is_utf16(struct bytes text);
/* Without the byte order mark and the white space that an editor leaves around it. */
struct bytes text_trim(struct bytes text);

/* Lowers the ASCII letters in place. Returns `text`. */
char *text_lower(char *text);

bool text_has_prefix(const char *text, const char *prefix);
bool text_has_suffix(const char *text, const char *suffix);

/* A pattern is a name, or a prefix followed by '*'. */
bool pattern_is_wild(const char *pattern);
bool pattern_matches(const char *pattern, const char *name);

/* Decimal digits only, and no more than `max`. */
MUST_USE bool text_to_uint(const char *text, uint64_t max, uint64_t *value);

/* Standard base64, for the caller to free. */
char *base64_encode(struct bytes data, bool padded);

/* Appends to `out`. Padding is optional and white space is skipped. */
MUST_USE bool base64_decode(const char *text, struct buffer *out);

/* qsort and bsearch order for an array of strings. */
int compare_strings(const void *a, const void *b);
