#include "base/text.h"

#include <ctype.h>
#include <openssl/evp.h>

/* The length of the UTF-8 sequence at `s`, or 0 if it is cut off, overlong or a surrogate. */
static size_t decode_utf8(const uint8_t *s, size_t available, uint32_t *point)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };

    *point = s[0];
    if (s[0] < 0x80)
        return 1;
    size_t len = s[0] >= 0xf8 ? 0 : s[0] >= 0xf0 ? 4 : s[0] >= 0xe0 ? 3 : s[0] >= 0xc0 ? 2 : 0;
    if (len == 0 || len > available)
        return 0;
    *point &= 0x7fU >> len;
    for (size_t i = 1; i < len; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (s[i] & 0x3f);
    }
    bool surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return *point < smallest[len] || *point > 0x10ffff || surrogate ? 0 : len;
}

bool text_is_valid(struct bytes text)
{
    for (size_t at = 0, len; at < text.len; at += len) {
        uint32_t point = text.data[at];

        len = point < 0x80 ? 1 : decode_utf8(text.data + at, text.len - at, &point);
        if (len == 0 || point == 0)
            return false;
    }
    return true;
}

static bool is_control(uint32_t point)
{
    return point < 0x20 || (point >= 0x7f && point < 0xa0) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

char *text_printable(char *out, size_t size, const char *text)
{
    struct bytes in = bytes_of_string(text);
    size_t used = 0;

    for (size_t at = 0, len; at < in.len; at += MAX(len, 1)) {
        uint32_t point;

        len = decode_utf8(in.data + at, in.len - at, &point);
        bool keep = len > 0 && !is_control(point);
        size_t width = keep ? len : 1;
        if (used + width >= size)
            break;
        memcpy(out + used, keep ? text + at : "?", width);
        used += width;
    }
    out[used] = '\0';
    return out;
}

bool text_is_datacenter(const char *text)
{
    return strlen(text) < 64 &&
           text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-_")] == '\0';
}

bool text_is_dns_label(const char *text)
{
    size_t len = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");

    return len >= 1 && len <= 63 && text[len] == '\0' && text[0] != '-' && text[len - 1] != '-';
}

bool text_is_utf16(struct bytes text)
{
    return text.len >= 2 &&
           (memcmp(text.data, "\xff\xfe", 2) == 0 || memcmp(text.data, "\xfe\xff", 2) == 0);
}

struct bytes text_trim(struct bytes text)
{
    static const uint8_t mark[] = { 0xef, 0xbb, 0xbf };

    if (text.len >= sizeof(mark) && memcmp(text.data, mark, sizeof(mark)) == 0)
        text = bytes_of(text.data + sizeof(mark), text.len - sizeof(mark));
    while (text.len > 0 && isspace(text.data[0]))
        text = bytes_of(text.data + 1, text.len - 1);
    while (text.len > 0 && isspace(text.data[text.len - 1]))
        text.len--;
    return text;
}

char *text_lower(char *text)
{
    for (char *c = text; *c != '\0'; c++)
        *c = (char)tolower((unsigned char)*c);
    return text;
}

bool text_has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_has_suffix(const char *text, const char *suffix)
{
    size_t len = strlen(text), suffix_len = strlen(suffix);

    return len >= suffix_len && streq(text + len - suffix_len, suffix);
}

bool pattern_is_wild(const char *pattern)
{
    return text_has_suffix(pattern, "*");
}

bool pattern_matches(const char *pattern, const char *name)
{
    if (pattern_is_wild(pattern))
        return strncmp(pattern, name, strlen(pattern) - 1) == 0;
    return streq(pattern, name);
}

bool text_to_uint(const char *text, uint64_t max, uint64_t *value)
{
    uint64_t sum = 0;

    if (*text == '\0')
        return false;
    for (; *text != '\0'; text++) {
        if (!isdigit((unsigned char)*text) || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, *text - '0', &sum) || sum > max)
            return false;
    }
    *value = sum;
    return true;
}

char *base64_encode(struct bytes data, bool padded)
{
    char *text = xmalloc((data.len + 2) / 3 * 4 + 1);

    EVP_EncodeBlock((uint8_t *)text, data.data, (int)data.len);
    if (!padded)
        text[strcspn(text, "=")] = '\0';
    return text;
}

/* Decodes the two to four characters of `group`. */
static bool decode_group(char group[4], size_t filled, struct buffer *out)
{
    uint8_t decoded[3];

    memset(group + filled, 'A', 4 - filled);
    if (filled < 2 || EVP_DecodeBlock(decoded, (uint8_t *)group, 4) != 3)
        return false;
    buffer_append(out, decoded, filled - 1);
    return true;
}

bool base64_decode(const char *text, struct buffer *out)
{
    char group[4];
    size_t filled = 0;

    for (; *text != '\0' && *text != '='; text++) {
        if (isspace((unsigned char)*text))
            continue;
        group[filled++] = *text;
        if (filled < 4)
            continue;
        if (!decode_group(group, filled, out))
            return false;
        filled = 0;
    }
    bool only_padding_follows = text[strspn(text, "= \t\r\n")] == '\0';
    return only_padding_follows && (filled == 0 || decode_group(group, filled, out));
}

int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}
