#include "kubernetes/offer.h"

#include "base/text.h"
#include "catalog/validate.h"

#define EXPORT_TO KUBE_ANNOTATION_PREFIX "export-to"
#define NAME KUBE_ANNOTATION_PREFIX "name"
#define TUNNEL KUBE_ANNOTATION_PREFIX "tunnel"
#define TAGS KUBE_ANNOTATION_PREFIX "tags"
#define ADDRESS KUBE_ANNOTATION_PREFIX "address"

#define LONGEST_OFFERED_NAME 127 /* As long as the default can be. */
#define MAX_CONSUMERS 1000
#define MAX_TAGS 64
#define MAX_TAGS_SIZE 2048 /* Every pod has a copy. */

#define SPACE " \t\r\n"

struct offer_reader {
    struct arena *arena;
    const struct kube_object *service;
    struct kube_offer offer;
};

#define complain(reader, ...) add_complaint(reader, arena_printf((reader)->arena, __VA_ARGS__))

static void add_complaint(struct offer_reader *reader, const char *text)
{
    const char *before = reader->offer.complaint;

    if (before == NULL)
        reader->offer.complaint = text;
    else if (strlen(before) < sizeof(struct error))
        reader->offer.complaint = arena_printf(reader->arena, "%s. %s", before, text);
}

static char *trimmed(struct arena *arena, const char *text, size_t len)
{
    size_t lead = MIN(strspn(text, SPACE), len);

    while (len > lead && strchr(SPACE, text[len - 1]) != NULL)
        len--;
    return arena_printf(arena, "%.*s", (int)(len - lead), text + lead);
}

/* Trimmed and in lower case. Empty if absent. */
static char *word_of(const struct offer_reader *reader, const char *key)
{
    const char *value = kube_annotation(reader->service, key);

    return value != NULL ? text_lower(trimmed(reader->arena, value, strlen(value))) : "";
}

/* Items are separated by commas or line ends, and empty ones do not count. */
static char **split(struct arena *arena, const char *text, size_t *count)
{
    char **items = NULL;

    for (*count = 0; *(text += strspn(text, "," SPACE)) != '\0'; (*count)++) {
        size_t len = strcspn(text, ",\n");

        items = arena_grow(arena, items, *count, sizeof(*items));
        items[*count] = trimmed(arena, text, len);
        text += len;
    }
    return items;
}

static void refuse_unknown_keys(struct offer_reader *reader)
{
    static const char *const known[] = { EXPORT_TO, NAME, TUNNEL, TAGS, ADDRESS };

    for (size_t i = 0; i < reader->service->annotation_count; i++) {
        const char *key = reader->service->annotations[i].key;
        size_t at = 0;

        while (at < ARRAY_LEN(known) && !streq(key, known[at]))
            at++;
        if (at == ARRAY_LEN(known))
            complain(reader, "%s is unknown; there are export-to, name, tunnel, tags and address",
                     key);
    }
}

static bool is_consumer(char *text)
{
    Stored__Export export = STORED__EXPORT__INIT, *list = &export;
    Stored__Exports exports = STORED__EXPORTS__INIT;
    struct error err;

    export.name = "any";
    export.consumers = &text;
    exports.exports = &list;
    export.n_consumers = exports.n_exports = 1;
    return exports_validate(&exports, &err);
}

static void read_consumers(struct offer_reader *reader)
{
    struct kube_offer *offer = &reader->offer;
    size_t count;
    char **given = offer->consumers = split(reader->arena, word_of(reader, EXPORT_TO), &count);

    if (count > MAX_CONSUMERS) {
        complain(reader, EXPORT_TO " is over the limit of %d peers; use a pattern", MAX_CONSUMERS);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (is_consumer(given[i]))
            offer->consumers[offer->consumer_count++] = given[i];
        else
            complain(reader,
                     EXPORT_TO " has \"%.64s\", which is neither a peer's name nor a pattern such "
                               "as shop-*; separate them by commas",
                     given[i]);
    }
}

static void read_tunnel(struct offer_reader *reader)
{
    const char *word = word_of(reader, TUNNEL);

    reader->offer.tunnel = streq(word, "true");
    if (!reader->offer.tunnel && !is_empty(word) && !streq(word, "false"))
        complain(reader, TUNNEL " is \"%.64s\", so there is no tunnel; write \"true\" or \"false\"",
                 word);
}

static void read_tags(struct offer_reader *reader)
{
    struct kube_offer *offer = &reader->offer;
    const char *text = kube_annotation(reader->service, TAGS);

    if (text == NULL)
        return;
    offer->tags = split(reader->arena, text, &offer->tag_count);
    if (offer->tag_count > MAX_TAGS || strlen(text) > MAX_TAGS_SIZE) {
        complain(reader, TAGS " is over the limit of %d tags or %d bytes, so there are none",
                 MAX_TAGS, MAX_TAGS_SIZE);
        offer->tag_count = 0;
    }
}

static bool read_address(struct offer_reader *reader)
{
    const char *word = word_of(reader, ADDRESS), *type = reader->service->type;

    reader->offer.uses_balancer = streq(word, "load-balancer");
    if (!reader->offer.uses_balancer && !is_empty(word) && !streq(word, "pods"))
        complain(reader, ADDRESS " is \"%.64s\"; write pods or load-balancer", word);
    else if (reader->offer.uses_balancer && !streq(type, "LoadBalancer"))
        complain(reader, ADDRESS " is load-balancer, but the type is %s; change either", type);
    else if (streq(type, "ExternalName"))
        complain(reader, "an ExternalName has no endpoints to register; remove " EXPORT_TO);
    else
        return true;
    return false;
}

static char *read_name(struct offer_reader *reader)
{
    char *name = word_of(reader, NAME);
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.");

    if (is_empty(name))
        return arena_printf(reader->arena, "%s-%s", reader->service->name,
                            reader->service->namespace);
    if (name[len] == '\0' && len <= LONGEST_OFFERED_NAME)
        return name;
    complain(reader, NAME " is \"%.64s\"; use up to %d letters, digits, '-', '_' and '.'", name,
             LONGEST_OFFERED_NAME);
    return NULL;
}

struct kube_offer kube_offer_read(struct arena *arena, const struct kube_object *service)
{
    struct offer_reader reader = { .arena = arena, .service = service };
    bool is_offered = kube_annotation(service, EXPORT_TO) != NULL;

    if (kube_is_made_by(service, NULL)) {
        if (is_offered)
            complain(&reader,
                     "an import is not registered again; remove " EXPORT_TO ", and pass it "
                     "on with \"peerstream services export --from-peer\"");
        return reader.offer;
    }
    if (is_offered) {
        char *name = read_name(&reader);

        if (read_address(&reader))
            reader.offer.name = name;
        read_consumers(&reader);
        read_tunnel(&reader);
        read_tags(&reader);
        if (service->has_more_ports)
            complain(&reader, "only %d of its ports are registered; split it", KUBE_MAX_PORTS);
    }
    refuse_unknown_keys(&reader);
    return reader.offer;
}
