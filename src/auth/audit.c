#include "auth/audit.h"

#include <inttypes.h>

#include "auth/internal.h"
#include "base/clock.h"
#include "base/log.h"
#include "catalog/exports.h"

#define AUDIT_TABLE "audit"
#define TRIMMED_AT_A_TIME 256
#define LONGEST_LIST (2 * KIB)

const struct restore_rule audit_restore_rule = { .table = AUDIT_TABLE, .merges = true };

static const struct record **trail_of(const struct auth *auth, size_t *count)
{
    *count = auth->trail.len / sizeof(struct record *);
    return (const struct record **)auth->trail.data;
}

/* Of the first record whose key is not before this one. */
static size_t place_of(const struct auth *auth, const char *key)
{
    size_t low = 0, high;
    const struct record **trail = trail_of(auth, &high);

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (strcmp(trail[middle]->key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void log_entry(const Stored__AuditEntry *entry)
{
    log_throttled(LOG_LEVEL_INFO, "audit: %s%s%s: %s %s: %s -> %s", entry->actor,
                  is_empty(entry->address) ? "" : " at ", entry->address, entry->kind, entry->name,
                  is_empty(entry->before) ? "none" : entry->before,
                  is_empty(entry->after) ? "none" : entry->after);
}

static void on_changed(void *arg, const struct record *old, const struct record *now)
{
    struct auth *auth = arg;
    size_t place = place_of(auth, (now ? now : old)->key), count;

    if (old == NULL)
        buffer_extend(&auth->trail, sizeof(struct record *));

    const struct record **at = trail_of(auth, &count) + place;
    size_t later = (count - place - 1) * sizeof(struct record *);
    if (now == NULL) {
        memmove(at, at + 1, later);
        auth->trail.len -= sizeof(struct record *);
        return;
    }
    if (old == NULL)
        memmove(at + 1, at, later);
    *at = now;

    /* What a restore brings back is no news. */
    if (auth->is_loaded &&
        ((const Stored__AuditEntry *)record_message(now))->at_ms > clock_wall() - 5 * MINUTE)
        log_entry(record_message(now));
}

void audit_init(struct auth *auth)
{
    static const struct table table = {
        .name = AUDIT_TABLE,
        .type = &stored__audit_entry__descriptor,
        .changed = on_changed,
        .stays_packed = true,
    };

    db_add_table(auth->db, &table, auth);
}

void audit_note(struct batch *batch, const char *kind, const char *name, const char *before,
                const char *after)
{
    static uint32_t sequence;
    const struct actor *actor = actor_present();
    Stored__AuditEntry entry = STORED__AUDIT_ENTRY__INIT;

    entry.at_ms = clock_wall();
    entry.actor = actor ? actor->name : ACTOR_GATEWAY;
    entry.address = actor ? actor->address : "";
    entry.kind = (char *)kind;
    entry.name = (char *)name;
    entry.before = (char *)(before ? before : "");
    entry.after = (char *)(after ? after : "");
    batch_put(batch,
              xasprintf(AUDIT_TABLE "/%015" PRId64 "-%08" PRIx32 "-%08" PRIx64, entry.at_ms,
                        sequence++, random_below(UINT32_MAX)),
              &entry);
}

/* Writes that share a commit cannot see each other's entries, so each removes what earlier commits
 * have left over. */
void audit_trim(const struct auth *auth, struct batch *batch)
{
    size_t count;
    const struct record **trail = trail_of(auth, &count);

    for (size_t i = 0; i + AUDIT_KEPT < count && i < TRIMMED_AT_A_TIME; i++)
        batch_remove(batch, xstrdup(trail[i]->key));
}

struct held_records audit_hold(const struct auth *auth, int64_t since_ms, uint64_t most)
{
    char *key = xasprintf(AUDIT_TABLE "/%015" PRId64, MAX(since_ms, 0));
    size_t all;
    const struct record **trail = trail_of(auth, &all);
    size_t recent = all - place_of(auth, key), count = MIN(recent, MIN(most, AUDIT_KEPT));
    struct held_records held = { .records = xcalloc(count + 1, sizeof(struct record *)) };

    for (size_t i = all - count; i < all; i++)
        held.records[held.count++] = record_hold(trail[i]);
    free(key);
    return held;
}

/* The consumers that differ, on one side of a change. */
struct consumer_list {
    struct buffer text;
    size_t left_out;
};

struct export_change {
    struct consumer_list before, after;
};

static void list_consumer(struct consumer_list *list, const struct grant *grant)
{
    const char *tunnel = grant != NULL && grant->tunnel ? " (tunnel)" : "";

    if (grant != NULL && list->text.len >= LONGEST_LIST)
        list->left_out++;
    else if (grant != NULL)
        buffer_printf(&list->text, "%s%s%s", list->text.len > 0 ? ", " : "to ", grant->consumer,
                      grant->proxy_protocol ? " (tunnel, proxy protocol)" : tunnel);
}

static void gather_grant(void *changes, const struct grant *before, const struct grant *after)
{
    const struct grant *either = after ? after : before;
    char *name = xasprintf("%s%s%s", either->service, is_empty(either->from_peer) ? "" : " from ",
                           either->from_peer);
    struct export_change *change = map_get(changes, name);

    if (change == NULL)
        map_put(changes, name, change = NEW(struct export_change));
    list_consumer(&change->before, before);
    list_consumer(&change->after, after);
    free(name);
}

static char *list_release(struct consumer_list *list)
{
    if (list->left_out > 0)
        buffer_printf(&list->text, " and %zu more", list->left_out);
    return buffer_release(&list->text);
}

static char *exports_meta_text(struct arena *arena, const Stored__Exports *exports)
{
    struct buffer text = { 0 };

    for (size_t i = 0; exports != NULL && i < exports->n_meta; i++)
        buffer_printf(&text, "%s%s=%s", i > 0 ? ", " : "", exports->meta[i]->key,
                      exports->meta[i]->value);

    char *copy = arena_strdup(arena, text.len > 0 ? (const char *)text.data : "");
    buffer_fini(&text);
    return copy;
}

/* One entry for each service, since the whole entry may be very large. */
static void audit_exports(struct batch *batch, const Stored__Exports *old,
                          const Stored__Exports *now)
{
    const char *old_meta = exports_meta_text(batch_arena(batch), old);
    const char *meta = exports_meta_text(batch_arena(batch), now);
    struct export_change *change;
    struct map changes = { 0 };

    exports_compare(old, now, gather_grant, &changes);
    MAP_FOREACH(&changes, change) {
        char *before = list_release(&change->before), *after = list_release(&change->after);

        audit_note(batch, "export", MAP_KEY(change), before, after);
        free(before);
        free(after);
    }
    map_fini(&changes, free);
    if (!streq(old_meta, meta))
        audit_note(batch, "exports", "meta", old_meta, meta);
}

static void audit_described(struct batch *batch, const struct reviewed_change *change)
{
    struct description old = { 0 }, now = { 0 };

    if (change->old != NULL)
        old = change->table->describe(batch_arena(batch), record_message(change->old));
    if (change->now != NULL)
        now = change->table->describe(batch_arena(batch), record_message(change->now));
    if (old.state == NULL ? now.state == NULL : now.state != NULL && streq(old.state, now.state))
        return;

    const struct description *named = now.state != NULL ? &now : &old;
    audit_note(batch, named->kind, named->name, old.state, now.state);
}

void audit_change(struct batch *batch, const struct reviewed_change *change)
{
    if (change_is_of(change, &stored__exports__descriptor))
        audit_exports(batch, message_or_null(change->old), message_or_null(change->now));
    else if (change->table != NULL && change->table->describe != NULL)
        audit_described(batch, change);
}
