#include "peerstream/describe.h"

#include "base/duration.h"
#include "peerstream/settings.h"

/* Ends `text`. */
static char *with_settings(struct arena *arena, struct buffer *text,
                           const Stored__Settings *settings, Wire__Pair *const *meta,
                           size_t meta_count)
{
    if (settings != NULL)
        settings_describe(text, settings);
    for (size_t i = 0; i < meta_count; i++)
        buffer_printf(text, ", --meta %s=%s", meta[i]->key, meta[i]->value);

    char *line = arena_strdup(arena, (const char *)text->data);
    buffer_fini(text);
    return line;
}

static void describe_acceptor(struct buffer *text, const Stored__Peering *peering)
{
    const Stored__Accepting *accepting = peering->accepting;

    if (accepting->active == NULL && accepting->pending == NULL)
        buffer_printf(text, "accepts, not paired");
    else if (is_empty(peering->enrolment))
        buffer_printf(text, "accepts, paired");
    else
        buffer_printf(text, "accepts, paired by enrolment %s", peering->enrolment);
    if (accepting->establishment_hash.len > 0)
        buffer_printf(text, ", with a token until %s",
                      date_text(accepting->establishment_expires_at_ms).text);
}

struct description describe_peering(struct arena *arena, const void *message)
{
    const Stored__Peering *peering = message;
    struct description description = { .kind = "peering", .name = peering->name };
    struct buffer text = { 0 };

    if (peering->life == STORED__PEERING__LIFE__LIFE_DELETED)
        return description;
    if (peering->life == STORED__PEERING__LIFE__LIFE_TERMINATED)
        buffer_printf(&text, "terminated by the peer");
    else if (peering->accepting != NULL)
        describe_acceptor(&text, peering);
    else
        buffer_printf(&text, "dials %s", peering->remote_datacenter);
    if (peering->dialing != NULL && peering->dialing->paired_at_ms != 0)
        buffer_printf(&text, ", paired at %s", date_text(peering->dialing->paired_at_ms).text);
    description.state =
        with_settings(arena, &text, peering->settings, peering->meta, peering->n_meta);
    return description;
}

/* Not the uses spent: each shows as the peering that it made. */
struct description describe_enrolment(struct arena *arena, const void *message)
{
    const Stored__Enrolment *enrolment = message;
    struct buffer text = { 0 };

    buffer_printf(&text, "%u uses until %s, for", enrolment->uses,
                  date_text(enrolment->expires_at_ms).text);
    for (size_t i = 0; i < enrolment->n_peers; i++)
        buffer_printf(&text, " %s", enrolment->peers[i]);
    return (struct description){
        .kind = "enrolment",
        .name = enrolment->name,
        .state =
            with_settings(arena, &text, enrolment->settings, enrolment->meta, enrolment->n_meta),
    };
}
