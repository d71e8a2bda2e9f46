#include "grpc/fields.h"

#include <ctype.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/pb.h"
#include "base/text.h"
#include "rpc.pb-c.h"

/* Even with every byte escaped, and again in the details, it fits the 8 KiB that clients take. */
#define MAX_MESSAGE_TEXT 1024
#define MAX_TIMEOUT_VALUE 99999999

static void add_message(struct fields *fields, const char *message)
{
    struct buffer escaped = { 0 };

    for (const char *c = message; *c != '\0'; c++) {
        /* HTTP/2 allows no space at either end of a value. */
        bool inner_space = *c == ' ' && c != message && c[1] != '\0';
        if (inner_space || (*c > ' ' && *c <= '~' && *c != '%'))
            buffer_append(&escaped, c, 1);
        else
            buffer_printf(&escaped, "%%%02X", (uint8_t)*c);
    }
    fields_add(fields, bytes_of_string("grpc-message"), buffer_bytes(&escaped));
    buffer_fini(&escaped);
}

static void add_detail(struct fields *fields, const struct grpc_status *status, char *message)
{
    Rpc__Any detail = RPC__ANY__INIT, *details[] = { &detail };
    Rpc__Status whole = RPC__STATUS__INIT;
    struct buffer packed = { 0 };

    detail.type_url = (char *)status->detail_url;
    detail.value = pb_binary(status->detail);
    whole.code = (int32_t)status->code;
    whole.message = message;
    whole.details = details;
    whole.n_details = 1;
    pb_pack(&packed, &whole);

    char *text = base64_encode(buffer_bytes(&packed), false);
    fields_add_text(fields, "grpc-status-details-bin", text);
    free(text);
    buffer_fini(&packed);
}

void fields_add_status(struct fields *fields, const struct grpc_status *status)
{
    char code[16], message[MAX_MESSAGE_TEXT];

    snprintf(code, sizeof(code), "%d", status->code);
    fields_add_text(fields, "grpc-status", code);
    text_printable(message, sizeof(message), status->message ? status->message : "");
    if (message[0] != '\0')
        add_message(fields, message);
    if (status->detail_url != NULL)
        add_detail(fields, status, message);
}

/* A bad escape stays as it is. */
static char *read_message(const char *escaped, struct arena *arena)
{
    char raw[MAX_MESSAGE_TEXT], printable[MAX_MESSAGE_TEXT];
    size_t len = 0;

    for (const char *c = escaped; *c != '\0' && len < sizeof(raw) - 1; c++) {
        if (c[0] == '%' && isxdigit((uint8_t)c[1]) && isxdigit((uint8_t)c[2])) {
            long byte = strtol((char[]){ c[1], c[2], '\0' }, NULL, 16);
            raw[len++] = (char)(byte == 0 ? '?' : byte);
            c += 2;
        } else {
            raw[len++] = *c;
        }
    }
    raw[len] = '\0';
    return arena_strdup(arena, text_printable(printable, sizeof(printable), raw));
}

static void read_detail(const char *text, struct grpc_status *status, struct arena *arena)
{
    struct buffer packed = { 0 };
    const Rpc__Status *whole = NULL;
    struct error ignored;

    if (base64_decode(text, &packed))
        whole = pb_unpack(arena, &rpc__status__descriptor, buffer_bytes(&packed), &ignored);
    if (whole != NULL && whole->n_details > 0) {
        status->detail_url = whole->details[0]->type_url;
        status->detail = pb_bytes(whole->details[0]->value);
    }
    buffer_fini(&packed);
}

struct grpc_status fields_get_status(const struct fields *fields, struct arena *arena)
{
    const char *code = fields_get(fields, "grpc-status");
    const char *message = fields_get(fields, "grpc-message");
    const char *details = fields_get(fields, "grpc-status-details-bin");
    struct grpc_status status = { .code = GRPC_UNKNOWN, .message = "", .from_peer = true };
    uint64_t number;

    if (code == NULL)
        return (struct grpc_status){ .code = GRPC_INTERNAL,
                                     .message = "the call ended without a status" };
    if (text_to_uint(code, GRPC_UNAUTHENTICATED, &number))
        status.code = (enum grpc_code)number;
    if (message != NULL)
        status.message = read_message(message, arena);
    if (details != NULL)
        read_detail(details, &status, arena);
    return status;
}

void fields_add_timeout(struct fields *fields, int64_t ms)
{
    char text[24];

    if (ms <= MAX_TIMEOUT_VALUE)
        snprintf(text, sizeof(text), "%dm", (int)ms);
    else
        snprintf(text, sizeof(text), "%dM", (int)MIN(ms / MINUTE + 1, MAX_TIMEOUT_VALUE));
    fields_add_text(fields, "grpc-timeout", text);
}

int64_t fields_get_timeout(const struct fields *fields)
{
    static const struct {
        const char *unit;
        int64_t times, over;
    } units[] = {
        { "H", HOUR, 1 }, { "M", MINUTE, 1 }, { "S", SECOND, 1 },
        { "m", 1, 1 },    { "u", 1, 1000 },   { "n", 1, 1000000 },
    };
    const char *text = fields_get(fields, "grpc-timeout");
    size_t digits = text ? strspn(text, "0123456789") : 0;

    if (digits == 0 || digits > 8)
        return NEVER;
    for (size_t i = 0; i < ARRAY_LEN(units); i++) {
        if (streq(text + digits, units[i].unit))
            return (strtoll(text, NULL, 10) * units[i].times + units[i].over - 1) / units[i].over;
    }
    return NEVER;
}

bool fields_are_grpc(const struct fields *fields)
{
    const char *type = fields_get(fields, "content-type");

    return type != NULL &&
           (streq(type, "application/grpc") || text_has_prefix(type, "application/grpc+") ||
            text_has_prefix(type, "application/grpc;"));
}
