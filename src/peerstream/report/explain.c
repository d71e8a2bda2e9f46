/* Why a service is, or is not, reaching a peer or coming from one. */
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/text.h"
#include "peerstream/export/exporter.h"
#include "peerstream/export/item.h"
#include "peerstream/report.h"
#include "peerstream/report/leader_topics.h"
#include "peerstream/settings.h"
#include "peerstream/stream.h"
#include "peerstream/surroundings.h"
#include "peerstream/tunnelling.h"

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
    const struct catalog *catalog = peerstream_catalog(peering->ps);
    const struct service *service = catalog_service(catalog, NULL, name);

    if (service == NULL && catalog_service(catalog, peering->name, name) != NULL)
        return verdict(false, "it comes from %s, and nothing is passed back to its source",
                       peering->name);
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

static json_t *explain_delivery(const struct ledger *ledger, const struct permit *permit)
{
    const char *origin = permit->origin;
    struct sheet *sheet = NULL;
    const struct feed *feed = ledger_find(ledger, permit->name, &sheet);
    const struct item *item = feed ? sheet_item(sheet, feed) : NULL;

    if (!ledger->wants_services)
        return verdict(false, "it is exported, but the peer has not subscribed to services");
    if (item != NULL && item->rejection != NULL)
        return verdict(false, "%s: %s",
                       item->state == ITEM_HELD ? "it is exported" : "the peer rejected it",
                       item->rejection);
    if (item != NULL && item->state == ITEM_SENT)
        return verdict(false, "it was sent %s ago, and the peer has not acknowledged it",
                       duration_text(clock_now() - item->time).text);
    if (feed == NULL || (sheet->due & feed_bit(feed)))
        return verdict(false, "it is exported, and waits behind %zu unacknowledged resources",
                       ledger->sent_count);
    if (permit->service == NULL)
        return verdict(false, "it is exported, but has no instances; %s",
                       origin ? "the peer that it is relayed from sends none"
                              : "add one with `services register`");
    return verdict(true, "the peer has acknowledged its present version, with %zu instance(s)%s%s",
                   map_count(&feed->pieces) - feed->gone_count, origin ? ", relayed from " : "",
                   origin ? origin : "");
}

static json_t *explain_flows(const struct peering *peering, const char *name, bool inbound)
{
    const struct exporter *exporter = peerstream_exporter(peering->ps);
    struct error finding = { 0 };
    bool ok = exporter->explain_tunnel == NULL ||
              exporter->explain_tunnel(exporter->explain_tunnel_arg, peering->name, name, inbound,
                                       &finding);

    return verdict(ok, "%s",
                   is_empty(finding.text) ? "it is exported with --tunnel" : finding.text);
}

/* NULL unless the link is up and cannot carry tunnels. */
static json_t *explain_no_tunnels(const struct peering *peering)
{
    const char *lack = peering_is_linked(peering) ? extension_tunnels_lack(peering->stream->agreed,
                                                                           peering->stream->mutual)
                                                  : NULL;

    return lack ? verdict(false, "%s", lack) : NULL;
}

static json_t *explain_inbound(const struct peering *peering, const struct permit *permit)
{
    json_t *obstacle = explain_no_tunnels(peering);

    if (obstacle != NULL)
        return obstacle;
    if (!permit->tunnel)
        return verdict(false,
                       "it is exported to be seen, and not reached; run `services export --name %s "
                       "--consumer-peers %s%s%s --tunnel`",
                       permit->name, peering->name, permit->origin ? " --from-peer " : "",
                       permit->origin ? permit->origin : "");
    return explain_flows(peering, permit->name, true);
}

static json_t *explain_outbound(const struct peering *peering, const struct service *service)
{
    struct peering_terms terms;
    struct error unused;

    if (peering_terms(peering->ps, peering->name, &terms, &unused) && terms.is_reached_directly)
        return explain_flows(peering, service->name, false);

    json_t *obstacle = explain_no_tunnels(peering);
    if (obstacle != NULL)
        return obstacle;
    if (!instance_is_tunnelled(map_first(&service->instances)))
        return verdict(false, "%s exports it to be seen, and not reached; it needs --tunnel there",
                       peering->name);
    return explain_flows(peering, service->name, false);
}

static json_t *explain_export(const struct peering *peering, const char *name)
{
    const struct catalog *catalog = peerstream_catalog(peering->ps);
    const char *spent = catalog_spent_origin(catalog, peering->name, name);
    struct permit permit;
    bool is_permitted = catalog_permit(catalog, peering->name, name, &permit);

    if (spent != NULL && (!is_permitted || permit.service == NULL))
        return verdict(false, "%s relayed it to us, and a service makes only one such hop", spent);
    if (!is_permitted)
        return explain_unexported(peering, name);

    json_t *result =
        peering_is_linked(peering)
            ? explain_delivery(&peering->stream->session.ledger, &permit)
            : verdict(false, "it is exported, but the peering is %s: %s",
                      peering_state_name(peering_state(peering)), peering_trouble(peering));
    json_object_set_new(result, "Tunnel", explain_inbound(peering, &permit));
    return result;
}

static json_t *explain_absence(const struct peering *peering, const char *name)
{
    switch (importer_verdict(&peering->stream->session.importer, name)) {
    case ABSENCE_EMPTY:
        return verdict(false, "%s exports it to us, but it has no instances; register one there",
                       peering->name);
    case ABSENCE_UNEXPORTED:
        return verdict(false,
                       "the link is up, and %s sends no instances of it: it is not exported to us, "
                       "or only by \"*\" and is not registered; run `services export` there",
                       peering->name);
    default:
        return verdict(false,
                       "the link is up, and %s sends no instances of it; check that it is "
                       "registered and exported there",
                       peering->name);
    }
}

static json_t *explain_arrival(const struct peering *peering, const char *name,
                               const struct service *service)
{
    const char *rejection = importer_rejection(peering, name);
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
    return explain_absence(peering, name);
}

static json_t *explain_import(const struct peering *peering, const char *name)
{
    const struct service *service =
        catalog_service(peerstream_catalog(peering->ps), peering->name, name);
    json_t *result = explain_arrival(peering, name, service);

    if (service != NULL)
        json_object_set_new(result, "Tunnel", explain_outbound(peering, service));
    return result;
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
        peerstream_cluster(ps), QUESTION_EXPLAIN,
        json_pack("{so so}", "Name", question_text(name), "Service", question_text(service)), done,
        arg);
}
