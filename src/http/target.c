#include "http/target.h"

#include <event2/http.h>
#include <strings.h>

#include "base/text.h"

#define MOST_PARAMS 256

static bool decode(struct arena *arena, const char *encoded, bool plus_is_space,
                   const char **decoded, struct error *err)
{
    size_t len;
    char *text = allocated(evhttp_uridecode(encoded, plus_is_space, &len));
    bool valid = text_is_valid(bytes_of(text, len));

    *decoded = arena_strdup(arena, text);
    free(text);
    return valid || failure(err, ERR_INVALID, "the URL holds a NUL or invalid UTF-8");
}

/* libevent's own parser refuses a parameter without a value, such as ?passing. */
static bool parse_query(struct arena *arena, char *query, struct url_target *target,
                        struct error *err)
{
    size_t count = 1;

    for (const char *c = query; *c != '\0'; c++)
        count += *c == '&';
    if (count > MOST_PARAMS)
        return failure(err, ERR_LIMIT, "the URL is over the limit of %d parameters", MOST_PARAMS);
    target->params = ARENA_ARRAY(arena, struct url_param, count);
    for (char *value; (value = strsep(&query, "&")) != NULL;) {
        struct url_param *param = &target->params[target->param_count];
        const char *name = strsep(&value, "=");

        if (!decode(arena, name, true, &param->name, err) ||
            !decode(arena, value ? value : "", true, &param->value, err))
            return false;
        target->param_count++;
    }
    return true;
}

/* RFC 9112, 3.2.2: a server must accept the absolute form too. Returns what follows the host. */
static const char *take_authority(struct arena *arena, const char *text, struct url_target *target)
{
    if (strncasecmp(text, "http://", strlen("http://")) != 0 &&
        strncasecmp(text, "https://", strlen("https://")) != 0)
        return text;
    const char *start = strchr(text, ':') + strlen("://"), *rest = start + strcspn(start, "/?");

    target->authority = arena_printf(arena, "%.*s", (int)(rest - start), start);
    return *rest == '/' ? rest : arena_printf(arena, "/%s", rest);
}

bool target_parse(struct arena *arena, const char *text, struct url_target *target,
                  struct error *err)
{
    *target = (struct url_target){ .path = "" };
    text = take_authority(arena, text, target);
    if (text[0] != '/')
        return failure(err, ERR_INVALID, "the URL must be a path that begins with '/'");
    if (target->authority != NULL &&
        (is_empty(target->authority) || strchr(target->authority, '@')))
        return failure(err, ERR_INVALID, "the URL must name a host, and no user");

    char *query = arena_strdup(arena, text);
    target->path = strsep(&query, "?");
    return query == NULL || parse_query(arena, query, target, err);
}

bool target_decode(struct arena *arena, struct bytes part, const char **decoded, struct error *err)
{
    return decode(arena, arena_printf(arena, "%.*s", (int)part.len, (const char *)part.data), false,
                  decoded, err);
}

const char *target_param(const struct url_target *target, const char *name, size_t nth)
{
    for (size_t i = 0; i < target->param_count; i++) {
        if (streq(target->params[i].name, name) && nth-- == 0)
            return target->params[i].value;
    }
    return NULL;
}
