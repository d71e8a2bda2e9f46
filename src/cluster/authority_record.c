#include "cluster/authority_record.h"

#include "base/clock.h"
#include "base/id.h"
#include "tls/issue.h"

#define CROSS_LIFETIME (30 * DAY)
#define MAX_CROSSES 8 /* Each lengthens every handshake. */

static char *move_to(struct arena *arena, char *text)
{
    char *copy = arena_strdup(arena, text);

    free(text);
    return copy;
}

static Authority__Root *root_new(struct arena *arena, const char *trust_domain)
{
    Authority__Root *root = ARENA_NEW(arena, Authority__Root);
    char *certificate, *key;

    tls_issue_root(trust_domain, &certificate, &key);
    authority__root__init(root);
    root->certificate = move_to(arena, certificate);
    root->key = move_to(arena, key);
    return root;
}

Authority__Record *authority_record_new(struct arena *arena, const char *datacenter)
{
    Authority__Record *record = ARENA_NEW(arena, Authority__Record);
    char id[UUID_SIZE];

    uuid_random(id);
    authority__record__init(record);
    record->trust_domain = arena_printf(arena, "%s.consul", id);
    record->server_name =
        arena_printf(arena, "server.%s.peering.%s", datacenter, record->trust_domain);
    record->signing = root_new(arena, record->trust_domain);
    return record;
}

Authority__Record *authority_record_rotate(struct arena *arena, const Authority__Record *old,
                                           int64_t signs_at)
{
    Authority__Record *record = arena_copy(arena, old, sizeof(*old));

    record->next = old->next ? old->next : root_new(arena, old->trust_domain);
    record->next_signs_at_ms = old->next ? MIN(signs_at, old->next_signs_at_ms) : signs_at;
    return record;
}

static bool next_is_due(const Authority__Record *record)
{
    return record->next != NULL && record->next_signs_at_ms <= clock_wall();
}

static bool has_expired(const Authority__Cross *cross)
{
    return cross->expires_at_ms <= clock_wall();
}

bool authority_record_is_due(const Authority__Record *record)
{
    return next_is_due(record) ||
           (record->n_crosses > 0 && has_expired(record->crosses[record->n_crosses - 1]));
}

static bool promote_next(struct arena *arena, Authority__Record *record, struct error *err)
{
    char *certificate = tls_issue_cross(record->next->certificate, record->signing->certificate,
                                        record->signing->key, CROSS_LIFETIME, err);

    if (certificate == NULL)
        return false;

    Authority__Cross *cross = ARENA_NEW(arena, Authority__Cross);
    authority__cross__init(cross);
    cross->certificate = move_to(arena, certificate);
    cross->expires_at_ms = clock_wall() + CROSS_LIFETIME;
    record->crosses[record->n_crosses++] = cross;
    record->signing = record->next;
    record->next = NULL;
    record->next_signs_at_ms = 0;
    return true;
}

Authority__Record *authority_record_advance(struct arena *arena, const Authority__Record *old,
                                            bool acknowledged, struct error *err)
{
    Authority__Record *record = arena_copy(arena, old, sizeof(*old));

    record->crosses = ARENA_ARRAY(arena, Authority__Cross *, MAX_CROSSES);
    record->n_crosses = 0;
    if (old->next != NULL && (acknowledged || next_is_due(old)) &&
        !promote_next(arena, record, err))
        return NULL;
    for (size_t i = 0; i < old->n_crosses && record->n_crosses < MAX_CROSSES; i++) {
        if (!has_expired(old->crosses[i]))
            record->crosses[record->n_crosses++] = old->crosses[i];
    }
    return record;
}
