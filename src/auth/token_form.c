/* What a token may say, and how that reads. */
#include "auth/tokens.h"

#include "base/address.h"
#include "base/text.h"
#include "catalog/validate.h"

enum {
    MOST_PATTERNS = 256,
    LONGEST_NAME = 63,
    LONGEST_NODE = 255,
    LONGEST_PATTERN = 1024,
};

static bool check_name(const char *name, struct error *err)
{
    static const char *const reserved[] = { ACTOR_ADMIN, ACTOR_READER, ACTOR_ANONYMOUS,
                                            ACTOR_GATEWAY };
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.");

    if (len == 0 || len > LONGEST_NAME || name[len] != '\0' || strspn(name, "-.") > 0)
        return failure(err, ERR_INVALID,
                       "a token's name is 1 to %d lower-case letters, digits, '-', '_' and '.', "
                       "and begins with neither '-' nor '.'; \"%.80s\" is not one",
                       LONGEST_NAME, name);
    for (size_t i = 0; i < ARRAY_LEN(reserved); i++) {
        if (streq(name, reserved[i]))
            return failure(err, ERR_INVALID,
                           "the audit trail gives the name %s to another caller; choose another",
                           name);
    }
    return true;
}

static bool check_patterns(const char *flag, char **patterns, size_t count, struct error *err)
{
    if (count > MOST_PATTERNS)
        return failure(err, ERR_LIMIT, "%s takes at most %d names; use a pattern such as orders-*",
                       flag, MOST_PATTERNS);
    for (size_t i = 0; i < count; i++) {
        const char *pattern = text_lower(patterns[i]), *star = strchr(pattern, '*');

        if (is_empty(pattern) || strlen(pattern) > LONGEST_PATTERN || strchr(pattern, ',') ||
            (star != NULL && star[1] != '\0'))
            return failure(err, ERR_INVALID,
                           "%s takes names, PREFIX* and *, and \"%.80s\" is none of those", flag,
                           pattern);
    }
    return true;
}

static bool check_consumers(const Stored__Token *token, struct error *err)
{
    for (size_t i = 0; i < token->n_consumers; i++) {
        if (!is_peer_pattern(token->consumers[i]))
            return failure(err, ERR_INVALID,
                           "--to \"%.80s\" can match no peer, whose name has only letters, digits "
                           "and inner hyphens",
                           token->consumers[i]);
    }
    return true;
}

static bool check_node(const Stored__Token *token, struct error *err)
{
    if (strlen(token->node) > LONGEST_NODE || strchr(token->node, '*') != NULL)
        return failure(err, ERR_INVALID, "--node takes the name of one node, of up to %d bytes",
                       LONGEST_NODE);
    if (is_empty(token->node_address))
        return true;
    if (is_empty(token->node))
        return failure(err, ERR_INVALID, "--node-address needs --node");
    if (strlen(token->node_address) > LONGEST_NODE ||
        (!host_is_ip(token->node_address) && strpbrk(token->node_address, ":/ ") != NULL))
        return failure(err, ERR_INVALID,
                       "--node-address takes a host's name or address, without a port");
    return true;
}

bool token_validate(Stored__Token *token, struct error *err)
{
    bool is_limited = token->n_services + token->n_exports > 0 || !is_empty(token->node);

    if (token->admin && is_limited)
        return failure(err, ERR_INVALID,
                       "--admin has every right, so the others would limit nothing; leave out one "
                       "or the others");
    if ((token->n_exports > 0) != (token->n_consumers > 0))
        return failure(err, ERR_INVALID,
                       "--export and --to go together: which services, and to which peers");
    if (token->tunnel && token->n_exports == 0)
        return failure(err, ERR_INVALID, "--tunnel needs --export and --to");
    return check_name(token->name, err) && check_node(token, err) &&
           check_patterns("--register", token->services, token->n_services, err) &&
           check_patterns("--export", token->exports, token->n_exports, err) &&
           check_patterns("--to", token->consumers, token->n_consumers, err) &&
           check_consumers(token, err);
}

static void add_flag(struct buffer *text, const char *flag, char *const *values, size_t count)
{
    for (size_t i = 0; i < count && !is_empty(values[i]); i++)
        buffer_printf(text, "%s%s", i == 0 ? flag : ",", values[i]);
}

char *token_rights_text(struct arena *arena, const Stored__Token *token)
{
    struct buffer text = { 0 };

    buffer_printf(&text, "%s", token->admin ? " --admin" : "");
    add_flag(&text, " --register ", token->services, token->n_services);
    add_flag(&text, " --export ", token->exports, token->n_exports);
    add_flag(&text, " --to ", token->consumers, token->n_consumers);
    buffer_printf(&text, "%s", token->tunnel ? " --tunnel" : "");
    add_flag(&text, " --node ", &token->node, 1);
    add_flag(&text, " --node-address ", &token->node_address, 1);

    char *rights = arena_strdup(arena, text.len > 0 ? (const char *)text.data + 1 : "read only");
    buffer_fini(&text);
    return rights;
}
