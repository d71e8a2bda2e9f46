#include "cli/command.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/id.h"
#include "base/text.h"
#include "client/client.h"

#define LARGEST_FILE (4 * MIB)
#define SHORTEST_TOKEN 200 /* Of a peering or a cluster: each holds a certificate. */

bool misuse(struct invocation *cli, struct error *err, const char *format, ...)
{
    char text[sizeof(err->text)];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    cli->misused = true;
    return failure(err, ERR_INVALID, "%s", text);
}

bool add_meta_flags(struct invocation *cli, json_t *body, struct error *err)
{
    size_t count;
    char **pairs = flag_list(cli, "meta", &count);
    json_t *meta = cli_keep(cli, json_object());

    for (size_t i = 0; i < count; i++) {
        const char *equals = strchr(pairs[i], '=');

        if (equals == NULL)
            return misuse(cli, err, "--meta takes KEY=VALUE, not \"%.40s\"", pairs[i]);
        json_object_setn_new(meta, pairs[i], (size_t)(equals - pairs[i]), json_string(equals + 1));
    }
    if (count > 0)
        json_object_set(body, "Meta", meta);
    return true;
}

json_t *cli_keep(struct invocation *cli, json_t *value)
{
    if (cli->kept == NULL)
        cli->kept = json_array();
    json_array_append_new(cli->kept, value);
    return value;
}

bool check_not_a_token(const char *path, struct error *err)
{
    static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "0123456789+/= \r\n";
    bool resembles_token = uuid_is_valid(path) || strspn(path, base64) >= SHORTEST_TOKEN;

    return !resembles_token || access(path, F_OK) == 0 ||
           failure(err, ERR_INVALID,
                   "a token stands where a file's name should; save it in a file, and name that");
}

char *cli_read_file(struct invocation *cli, const char *path, struct error *err)
{
    struct buffer contents = { 0 };
    char *text = NULL;

    if (check_not_a_token(path, err) && file_read(path, LARGEST_FILE, &contents, err) &&
        (text_is_valid(buffer_bytes(&contents)) ||
         failure(err, ERR_INVALID, "%s is not UTF-8 text; save it as that", path))) {
        while (contents.len > 0 && isspace(contents.data[contents.len - 1]))
            contents.len--;
        text = arena_printf(&cli->arena, "%.*s", (int)contents.len, (const char *)contents.data);
        text += text_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0;
        text += strspn(text, " \t\r\n");
    }
    buffer_fini(&contents);
    return text;
}

const char *cli_read_secret(struct invocation *cli, const char *argument, struct error *err)
{
    if (argument[0] == '@' || streq(argument, "-"))
        return cli_read_file(cli, argument + (argument[0] == '@'), err);
    if (access(argument, F_OK) != 0)
        return argument;
    misuse(cli, err, "%s is a file; to read the token from it, write @%s", argument, argument);
    return NULL;
}

bool cli_token(struct invocation *cli, const char **token, struct error *err)
{
    const char *path = flag_text(cli, "token-file");

    *token = path != NULL ? cli_read_file(cli, path, err) : NULL;
    if (*token != NULL && (is_empty(*token) || strpbrk(*token, "\r\n") != NULL))
        return failure(err, ERR_INVALID, "%s must hold one token, on one line", path);
    return path == NULL || *token != NULL;
}

void invocation_fini(struct invocation *cli)
{
    client_free(cli->client);
    json_decref(cli->kept);
    map_fini(&cli->values, NULL);
    arena_fini(&cli->arena);
}
