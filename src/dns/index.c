#include "dns/index.h"

#include <strings.h>

#include "base/address.h"
#include "base/text.h"
#include "dns/name.h"

#define LARGE_SERVICE 100
#define DEALT_REMEMBERED 1024

/* An instance with more is in one pile for all tags, so that a peer's tags cost bounded memory. */
#define MAX_FILED_TAGS 16
#define UNFILED_TAGS "UNFILED" /* No tag's pile has capitals. */

struct pile {
    struct place **places;
    size_t count, capacity;
    char name[];
};

struct place {
    const struct filed *filed;
    struct pile *pile;
    size_t position;
    uint64_t likeness; /* Equal for instances that give the same record. */
};

/* An instance is known by its key and judged again when it is drawn, so the index may lag. */
struct filed {
    char *key;
    size_t count;
    struct place places[];
};

struct dns_index {
    const struct catalog *catalog;
    struct map piles, filed;
    struct map large; /* Services, of which every healthy instance is filed. */
    uint64_t draws;
};

/* Each is for the caller to free. */
static char *service_name(const char *peer, const char *service)
{
    return text_lower(DB_KEY("", peer != NULL ? peer : "", service));
}

static char *pile_name(const char *service, enum address_kind kind, const char *tag)
{
    return xasprintf("%s/%d/%s", service, (int)kind, tag);
}

static char *last_label_name(const char *peer, const char *label)
{
    return text_lower(xasprintf("%s.%s", peer != NULL ? peer : "", label));
}

/* Takes `name`. */
static void add_place(struct dns_index *index, struct filed *filed, char *name, uint64_t likeness)
{
    struct pile *pile = map_get(&index->piles, name);
    struct place *place = &filed->places[filed->count++];

    if (pile == NULL) {
        pile = xcalloc(1, sizeof(*pile) + strlen(name) + 1);
        memcpy(pile->name, name, strlen(name) + 1);
        map_put(&index->piles, name, pile);
    }
    if (pile->count == pile->capacity) {
        pile->capacity = MAX(2 * pile->capacity, 1);
        pile->places = xreallocarray(pile->places, pile->capacity, sizeof(void *));
    }
    *place = (struct place){ filed, pile, pile->count, likeness };
    pile->places[pile->count++] = place;
    free(name);
}

static void pile_free(void *value)
{
    struct pile *pile = value;

    free(pile->places);
    free(pile);
}

static void filed_free(void *value)
{
    struct filed *filed = value;

    free(filed->key);
    free(filed);
}

static void unfile(struct dns_index *index, struct filed *filed)
{
    for (size_t i = 0; i < filed->count; i++) {
        struct pile *pile = filed->places[i].pile;
        struct place *last = pile->places[--pile->count];

        last->position = filed->places[i].position;
        pile->places[last->position] = last;
        if (pile->count == 0)
            pile_free(map_remove(&index->piles, pile->name));
    }
    filed_free(filed);
}

/* The last label of a tag that has dots and could be part of a host's name; or NULL. */
static const char *last_label(const char *tag)
{
    const char *dot = strrchr(tag, '.');

    return dot != NULL && dns_is_host_name(tag) ? dot + 1 : NULL;
}

static void file_by_tag(struct dns_index *index, struct filed *filed, const char *service,
                        const struct instance *instance, const struct dns_addresses *addresses,
                        enum address_kind kind)
{
    const Wire__Service *message = instance_service(instance);
    unsigned port = kind == ADDRESS_MAIN ? (unsigned)instance_endpoint(instance).port : 0;
    uint64_t likeness =
        digest_of(bytes_of_string(address_text(addresses->of[kind], port).text)).low;

    add_place(index, filed, pile_name(service, kind, ""), likeness);
    if (message->n_tags > MAX_FILED_TAGS) {
        add_place(index, filed, pile_name(service, kind, UNFILED_TAGS), likeness);
        return;
    }
    for (size_t i = 0; i < message->n_tags; i++)
        add_place(index, filed, text_lower(pile_name(service, kind, message->tags[i])), likeness);
}

/* NULL if it belongs in no pile. */
static struct filed *file(struct dns_index *index, const char *service, const char *key,
                          const struct instance *instance)
{
    const Wire__Service *message = instance_service(instance);
    struct dns_addresses addresses = { 0 };
    size_t labels = 0, kinds = 0;

    for (size_t i = 0; i < message->n_tags && labels < MAX_FILED_TAGS; i++)
        labels += last_label(message->tags[i]) != NULL;
    if (map_get(&index->large, service) != NULL)
        addresses = addresses_of_instance(instance);
    for (enum address_kind kind = 0; kind < ADDRESS_KINDS; kind++)
        kinds += addresses.of[kind] != NULL;
    if (labels + kinds == 0 || instance_health(instance) == HEALTH_CRITICAL)
        return NULL;

    size_t most = labels + kinds * (1 + MIN(message->n_tags, MAX_FILED_TAGS));
    struct filed *filed = xcalloc(1, sizeof(*filed) + most * sizeof(struct place));
    filed->key = xstrdup(key);
    for (size_t i = 0; filed->count < labels; i++) {
        const char *label = last_label(message->tags[i]);

        if (label != NULL)
            add_place(index, filed, last_label_name(instance->service->source->peer, label), 0);
    }
    for (enum address_kind kind = 0; kind < ADDRESS_KINDS; kind++) {
        if (addresses.of[kind] != NULL)
            file_by_tag(index, filed, service, instance, &addresses, kind);
    }
    return filed;
}

/* `instance` is NULL if it has gone. */
static void refile(struct dns_index *index, const char *service, const char *key,
                   const struct instance *instance)
{
    struct filed *now = instance != NULL ? file(index, service, key, instance) : NULL;

    if (now == NULL && map_count(&index->filed) == 0)
        return;
    char *name = xasprintf("%s/%s", service, key);
    struct filed *old =
        now != NULL ? map_put(&index->filed, name, now) : map_remove(&index->filed, name);
    if (old != NULL)
        unfile(index, old);
    free(name);
}

/* Those of which we heard while it was small are its oldest. We have yet to hear of the others. */
static void make_large(struct dns_index *index, const char *name, const struct service *service)
{
    const struct instance *instance;
    size_t count = 0;

    map_put(&index->large, name, index);
    MAP_FOREACH(&service->instances, instance) {
        if (count++ == LARGE_SERVICE)
            break;
        refile(index, name, MAP_KEY(instance), instance);
    }
}

static void on_instance_changed(void *arg, const char *peer, const char *spelling, const char *key)
{
    struct dns_index *index = arg;
    const struct service *service = catalog_service(index->catalog, peer, spelling);
    char *name = service_name(peer, spelling);

    if (service == NULL)
        map_remove(&index->large, name);
    else if (map_count(&service->instances) > LARGE_SERVICE && map_get(&index->large, name) == NULL)
        make_large(index, name, service);
    refile(index, name, key, service != NULL ? map_get(&service->instances, key) : NULL);
    free(name);
}

struct dns_index *dns_index_new(struct catalog *catalog)
{
    static const struct catalog_observer observer = { .instance_changed = on_instance_changed };
    struct dns_index *index = NEW(struct dns_index);

    index->catalog = catalog;
    catalog_observe(catalog, &observer, index);
    return index;
}

void dns_index_free(struct dns_index *index)
{
    if (index == NULL)
        return;
    map_fini(&index->piles, pile_free);
    map_fini(&index->filed, filed_free);
    map_fini(&index->large, NULL);
    free(index);
}

bool dns_index_has_last_label(const struct dns_index *index, const char *peer, const char *label)
{
    char *name = last_label_name(peer, label);
    bool found = map_get(&index->piles, name) != NULL;

    free(name);
    return found;
}

uint64_t dns_index_draws(const struct dns_index *index)
{
    return index->draws;
}

/* A run of the pile from a random start, so that each instance is as likely to be in it. */
static void take_from_pile(struct deck *deck, const char *service, const char *tag)
{
    char *name = pile_name(service, deck->kind, tag);
    const struct pile *pile = map_get(&deck->index->piles, name);

    free(name);
    if (pile == NULL)
        return;
    size_t count = MIN(pile->count, DECK_MAX_CARDS), position = random_below(pile->count);
    deck->cards = xreallocarray(deck->cards, deck->count + count, sizeof(void *));
    for (size_t i = 0; i < count; i++) {
        deck->cards[deck->count++] = pile->places[position];
        position = position + 1 < pile->count ? position + 1 : 0;
    }
}

void deck_init(struct deck *deck, struct dns_index *index, const struct service *service,
               const char *tag, enum address_kind kind)
{
    char *name = service_name(service->source->peer, service->name);
    const struct instance *instance;

    *deck = (struct deck){ .index = index, .service = service, .tag = tag, .kind = kind };
    if (map_get(&index->large, name) != NULL) {
        deck->dealt = xcalloc(DEALT_REMEMBERED, sizeof(uint64_t));
        take_from_pile(deck, name, tag);
        if (!is_empty(tag))
            take_from_pile(deck, name, UNFILED_TAGS);
    } else {
        deck->cards = xcalloc(map_count(&service->instances), sizeof(void *));
        MAP_FOREACH(&service->instances, instance)
            deck->cards[deck->count++] = instance;
    }
    free(name);
}

static bool has_tag(const Wire__Service *service, const char *tag)
{
    for (size_t i = 0; i < service->n_tags; i++)
        if (strcasecmp(service->tags[i], tag) == 0)
            return true;
    return false;
}

static bool is_fit(const struct deck *deck, const struct instance *instance)
{
    deck->index->draws++;
    return instance != NULL &&
           (is_empty(deck->tag) || has_tag(instance_service(instance), deck->tag)) &&
           instance_health(instance) != HEALTH_CRITICAL &&
           addresses_of_instance(instance).of[deck->kind] != NULL;
}

static bool is_dealt(const struct deck *deck, const struct place *place)
{
    return deck->dealt != NULL &&
           deck->dealt[place->likeness % DEALT_REMEMBERED] == place->likeness;
}

static const struct instance *deal_place(struct deck *deck, const struct place *place)
{
    const struct instance *instance = map_get(&deck->service->instances, place->filed->key);

    if (is_dealt(deck, place) || !is_fit(deck, instance))
        return NULL;
    deck->dealt[place->likeness % DEALT_REMEMBERED] = place->likeness;
    return instance;
}

const struct instance *deck_draw(struct deck *deck)
{
    const struct instance *instance = NULL;

    while (instance == NULL && deck->count > 0) {
        /* Many instances may share an address, and dropping one costs less than drawing it. */
        if (is_dealt(deck, deck->cards[deck->count - 1])) {
            deck->count--;
            continue;
        }
        size_t position = random_below(deck->count);
        const void *card = deck->cards[position];

        deck->cards[position] = deck->cards[--deck->count];
        if (deck->dealt != NULL)
            instance = deal_place(deck, card);
        else if (is_fit(deck, card))
            instance = card;
    }
    return instance;
}

void deck_fini(struct deck *deck)
{
    free(deck->cards);
    free(deck->dealt);
}
