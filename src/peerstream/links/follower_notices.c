#include "peerstream/links/follower_notices.h"

#include "base/loop.h"
#include "peerstream/core.h"
#include "peerstream/sweep.h"

#define NOTICE_TABLE "peering-bulletin"
#define GATHERING_MS 100 /* So that a storm of reconnects costs few commits. */
#define MOST_NAMES 100

struct follower_notices {
    struct peerstream *ps;

    /* On the leader. */
    struct timer *timer;
    struct map names; /* For the next notice. */
    bool about_all, writing;
    Stored__LinkNotice outgoing; /* While it is writing. */
    struct arena arena;

    /* On a follower. */
    const Stored__LinkNotice *unread; /* In the commit that is being applied. */
    uint64_t last_read;               /* The index of the one that it replaced. */
    struct peering_sweep *announce_all;
};

/* One at a time, or they would queue up behind a slow store. */
static void schedule(struct follower_notices *notices)
{
    bool has_news = notices->about_all || map_count(&notices->names) > 0;

    if (has_news && !notices->writing && !timer_is_pending(notices->timer))
        timer_start(notices->timer, GATHERING_MS);
}

void follower_notices_add(struct peerstream *ps, const char *name)
{
    struct follower_notices *notices = ps->notices;

    if (!peerstream_has_followers(ps))
        return;
    if (name == NULL || map_count(&notices->names) == MOST_NAMES)
        notices->about_all = true;
    else
        map_put(&notices->names, name, notices);
    schedule(notices);
}

static bool prepare(void *arg, struct batch *batch, struct error *err UNUSED)
{
    struct follower_notices *notices = arg;
    const struct record *last = db_get(notices->ps->db, NOTICE_TABLE);

    notices->outgoing.previous_index = last != NULL ? last->modify_index : 0;
    if (notices->ps->leading)
        batch_put(batch, DB_KEY(NOTICE_TABLE), &notices->outgoing);
    return true;
}

static void on_written(void *arg, const struct error *err)
{
    struct follower_notices *notices = arg;

    notices->writing = false;
    arena_fini(&notices->arena);
    if (err != NULL)
        follower_notices_add(notices->ps, NULL);
    schedule(notices);
}

static void publish(void *arg)
{
    static const struct write_ops ops = { prepare, on_written };
    struct follower_notices *notices = arg;
    Stored__LinkNotice *notice = &notices->outgoing;
    const void *named;

    stored__link_notice__init(notice);
    notice->about_all = notices->about_all;
    notice->names = ARENA_ARRAY(&notices->arena, char *, MOST_NAMES);
    MAP_FOREACH(&notices->names, named)
        notice->names[notice->n_names++] = arena_strdup(&notices->arena, MAP_KEY(named));
    notices->about_all = false;
    notices->writing = true;
    map_fini(&notices->names, NULL);
    db_submit(notices->ps->db, (struct scope){ .area = NOTICE_TABLE }, &ops, notices);
}

static void on_changed(void *arg, const struct record *old, const struct record *now)
{
    struct follower_notices *notices = arg;

    notices->unread = now != NULL && !notices->ps->leading ? now->message : NULL;
    notices->last_read = old != NULL ? old->modify_index : 0;
}

static void announce(struct peering *peering)
{
    peerstream_announce(peering->ps, peering->name);
}

static void on_settled(void *arg)
{
    struct follower_notices *notices = arg;
    const Stored__LinkNotice *notice = notices->unread;

    notices->unread = NULL;
    if (notice == NULL)
        return;
    /* A member that was cut off may have skipped some. */
    if (notice->about_all || notice->previous_index != notices->last_read)
        sweep_start(notices->announce_all);
    for (size_t i = 0; i < notice->n_names; i++)
        peerstream_announce(notices->ps, notice->names[i]);
}

struct follower_notices *follower_notices_new(struct peerstream *ps)
{
    static const struct table table = {
        .name = NOTICE_TABLE,
        .type = &stored__link_notice__descriptor,
        .changed = on_changed,
        .settled = on_settled,
        .is_expendable = true,
    };
    struct follower_notices *notices = NEW(struct follower_notices);

    notices->ps = ps;
    notices->timer = timer_new(publish, notices);
    notices->announce_all = sweep_new(ps, "announcing every peering", announce);
    db_add_table(ps->db, &table, notices);
    return notices;
}

void follower_notices_free(struct follower_notices *notices)
{
    sweep_free(notices->announce_all);
    timer_free(notices->timer);
    map_fini(&notices->names, NULL);
    free(notices);
}
