#include "http/head.h"

#include <strings.h>

#include "base/text.h"

#define MOST_LINES 128

static bool ends_blank_line(const uint8_t *text, size_t at)
{
    return (at >= 1 && text[at - 1] == '\n') || (at >= 2 && memcmp(text + at - 2, "\n\r", 2) == 0);
}

bool head_scan(struct head_scanner *scanner, struct http_refusal *refusal)
{
    for (; !scanner->whole && scanner->scanned < scanner->text.len; scanner->scanned++) {
        uint8_t *byte = &scanner->text.data[scanner->scanned];

        if (*byte == '\0') /* libevent would see a line, or the head, end there. */
            return http_refuse(refusal, STATUS_BAD_REQUEST,
                               "the request is not HTTP/1.1: its head holds a NUL");
        if (*byte != '\n')
            continue;
        scanner->whole = ends_blank_line(scanner->text.data, scanner->scanned);
        if (scanner->whole)
            *byte = '\0';
        else
            scanner->lines++;
    }
    if (scanner->lines > MOST_LINES || (!scanner->whole && scanner->text.len >= LARGEST_HEAD))
        return http_refuse(refusal, STATUS_HEAD_TOO_LARGE,
                           "the URL and headers are over the limit of %zu KiB or %d lines",
                           LARGEST_HEAD / KIB, MOST_LINES);
    return true;
}

void head_scanner_fini(struct head_scanner *scanner)
{
    buffer_fini(&scanner->text);
    *scanner = (struct head_scanner){ 0 };
}

static char *trimmed(char *text)
{
    text += strspn(text, " \t");
    for (char *end = strchr(text, '\0'); end > text && strchr(" \t\r", end[-1]) != NULL;)
        *--end = '\0';
    return text;
}

static void read_first_line(struct arena *arena, char *line, struct http_head *head)
{
    struct error err;

    head->method = strsep(&line, " ");

    char *version = line ? strrchr(trimmed(line), ' ') : NULL;
    if (version != NULL)
        *version = '\0';
    if (!target_parse(arena, line ? line : "", &head->target, &err))
        head->bad_target = arena_copy(arena, &err, sizeof(err));
}

bool head_parse(struct arena *arena, const struct head_scanner *scanner, struct http_head *head,
                struct http_refusal *refusal)
{
    char *text = arena_strdup(arena, (const char *)scanner->text.data);

    *head = (struct http_head){ .fields = ARENA_ARRAY(arena, struct head_field, scanner->lines) };
    read_first_line(arena, strsep(&text, "\n"), head);
    for (char *line; (line = strsep(&text, "\n")) != NULL;) {
        const char *name = strsep(&line, ":");

        if (line != NULL)
            head->fields[head->field_count++] = (struct head_field){ name, trimmed(line) };
    }

    const char *length = head_field(head, "Content-Length");
    head->is_chunked = head_field(head, "Transfer-Encoding") != NULL;
    return length == NULL || text_to_uint(length, UINT64_MAX, &head->length) ||
           http_refuse(refusal, STATUS_BAD_REQUEST, "Content-Length must be a number of bytes");
}

const char *head_field(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i < head->field_count; i++) {
        if (strcasecmp(head->fields[i].name, name) == 0)
            return head->fields[i].value;
    }
    return NULL;
}
