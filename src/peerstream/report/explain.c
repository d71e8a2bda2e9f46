/* Why a service is, or is not, reaching a peer or coming from one. */
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/text.h"
#include "peerstream/core.h"
#include "peerstream/report.h"
#include "peerstream/report/questions.h"
#include "peerstream/settings.h"
#include "peerstream/stream.h"

PRINTF_LIKE(2, 3) static json_t *verdict(bool ok, const char *format, ...)
{
    char reason[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(reason, sizeof(reason), format, args);
    va_end(args);
    return json_pack("{sb so}", "OK", ok, "Reason", question_text(reason));
}

static json_t *explain_unexported(const struct peering *peering, const char *name)
{
    const struct catalog *catalog = peering->ps->catalog;
    const struct service *service = catalog_service(catalog, NULL, name);

    if (service == NULL)
        return verdict(false,
                       "no service %s is registered here, and no export passes one on to %s; an "
                       "import needs `services export --from-peer`",
                       name, peering->name);
    return verdict(false,
                   "%s is not exported to %s%s; run `services export --name %s "
                   "--consumer-peers %s`",
                   name, peering->name,
                   service_is_plain(service) ? "" : " (\"*\" leaves out proxies and gateways)",
                   name, peering->name);
}

static json_t *explain_delivery(const struct ledger *ledger, const char *name, const char *origin)
{
    const struct item *item = map_get(&ledger->services, name);
    const struct service *service = catalog_service(ledger->offer->catalog, origin, name);

    if (!ledger->wants_services)
        return verdict(false, "it is exported, but the peer has not subscribed to services");
    if (item != NULL && item->rejection != NULL)
        return verdict(false, "%s: %s",
                       item->state == ITEM_HELD ? "it is exported" : "the peer rejected it",
                       item->rejection);
    if (item == NULL || item->state == ITEM_QUEUED)
        return verdict(false, "it is exported, and waits behind %zu unacknowledged resources",
                       ledger->sent_count);
    if (item->state == ITEM_SENT)
        return verdict(false, "it was sent %s ago, and the peer has not acknowledged it",
                       duration_text(clock_now() - item->time).text);
    if (service == NULL)
        return verdict(false, "it is exported, but has no instances; %s",
                       origin ? "the peer that it is relayed from sends none"
                              : "add one with `services register`");
    if (item->feed != NULL && item->feed->size == 0)
        return verdict(false, "%s relayed it to us, and a service makes only one such hop", origin);
    return verdict(true, "the peer has acknowledged its present version, with %zu instance(s)%s%s",
                   map_count(&service->instances), origin ? ", relayed from " : "",
                   origin ? origin : "");
}

static json_t *explain_export(const struct peering *peering, const char *name)
{
    const char *origin;

    if (!rules_choose(&peering->ps->exporter.offer.rules, peering->name, name, &origin))
        return explain_unexported(peering, name);
    if (!peering_is_linked(peering))
        return verdict(false, "it is exported, but the peering is %s: %s",
                       peering_state_name(peering_state(peering)), peering_trouble(peering));
    return explain_delivery(&peering->stream->session.ledger, name, origin);
}

static json_t *explain_import(const struct peering *peering, const char *name)
{
    const struct service *service = catalog_service(peering->ps->catalog, peering->name, name);
    const char *rejection = map_get(&peering->rejected_imports, name);
    int64_t unlinked_at = peering_unlinked_at(peering);

    if (!settings_admit(peering->stored->settings, name))
        return verdict(false, "the --import setting leaves it out, so it is acknowledged and "
                              "dropped; change that with `peering update --import`");
    if (rejection != NULL)
        return verdict(false, "we rejected what the peer last sent: %s", rejection);
    if (service != NULL && unlinked_at != 0)
        return verdict(false, "%zu instance(s) are imported, but stale since %s: %s",
                       map_count(&service->instances), date_text(unlinked_at).text,
                       peering_trouble(peering));
    if (service != NULL)
        return verdict(true, "%zu instance(s) are imported", map_count(&service->instances));
    if (peering_state(peering) != PEERING_ACTIVE)
        return verdict(false, "nothing is imported, and the peering is %s: %s",
                       peering_state_name(peering_state(peering)), peering_trouble(peering));
    return verdict(false,
                   "the link is up, and %s sends no instances of it; check that it is "
                   "registered and exported there",
                   peering->name);
}

void answer_explain(void *arg, const json_t *request, struct question *question)
{
    const char *service = question_field(request, "Service");
    struct error err;
    const struct peering *peering = peering_named(arg, question_field(request, "Name"), &err);

    if (peering == NULL) {
        cluster_answer(question, NULL, &err);
        return;
    }
    cluster_answer(question,
                   json_pack("{ss ss so so}", "Service", service, "Peer", peering->name, "Export",
                             explain_export(peering, service), "Import",
                             explain_import(peering, service)),
                   NULL);
}

void peering_explain(struct peerstream *ps, const char *name, const char *service,
                     cluster_answer_fn *done, void *arg)
{
    cluster_ask(
        ps->cluster, QUESTION_EXPLAIN,
        json_pack("{so so}", "Name", question_text(name), "Service", question_text(service)), done,
        arg);
}
