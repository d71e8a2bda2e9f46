#include "peerstream/delivery.h"

#include <utlist.h>

#include "peerstream/export/exporter.h"
#include "peerstream/export/item.h"
#include "peerstream/stream.h"
#include "peerstream/surroundings.h"

static enum delivery_state state_of(const struct item *item, uint64_t index, struct error *reason)
{
    if (item->state == ITEM_CURRENT || item->acked_index >= index)
        return DELIVERY_DONE;
    /* A NACK of an earlier version says nothing about this one, which is on its way. */
    if (item->state == ITEM_HELD || (item->state == ITEM_REJECTED && item->sent_index >= index)) {
        error_set(reason, ERR_CONFLICT, "%s", item->rejection);
        return DELIVERY_REJECTED;
    }
    return DELIVERY_PENDING;
}

static enum delivery_state state_of_service(const struct sheet *sheet, const struct feed *feed,
                                            uint64_t index, struct error *reason)
{
    const struct item *item = sheet_item(sheet, feed);

    if (item != NULL)
        return state_of(item, index, reason);
    return !(sheet->due & feed_bit(feed)) || sheet_arrears(sheet, feed).index >= index
               ? DELIVERY_DONE
               : DELIVERY_PENDING;
}

enum delivery_state peering_delivery(const struct peerstream *ps, const char *peer,
                                     const char *service, uint64_t index, struct error *reason)
{
    const struct peering *peering = peering_find(ps, peer);

    if (peering == NULL || !peering_is_live(peering))
        return DELIVERY_NO_PEER;
    if (!peering_is_linked(peering))
        return DELIVERY_OFFLINE;

    const struct ledger *ledger = &peering->stream->session.ledger;
    if (index > db_index(peerstream_db(ps)) || !ledger_is_reviewed(ledger) ||
        ledger->resume != RESUME_DONE)
        return DELIVERY_PENDING;

    enum delivery_state worst = DELIVERY_DONE;
    const struct feed *feed;
    bool is_followed = false;
    DL_FOREACH(offer_namesakes(ledger->offer, service), feed) {
        const struct sheet *sheet = sheaf_find(&ledger->services, feed);

        is_followed |= sheet != NULL;
        if (sheet != NULL && worst == DELIVERY_DONE)
            worst = state_of_service(sheet, feed, index, reason);
    }
    if (is_followed)
        return worst;
    /* Its absence travels in the list, or else as a DELETE, whose ACK removed the item. */
    if (peering_dialect(peering) == DIALECT_DRAFT)
        return DELIVERY_DONE;

    const struct item *list = ledger->singles[RESOURCE_LIST];
    return list ? state_of(list, index, reason) : DELIVERY_PENDING;
}

void peerstream_explain_tunnels(struct peerstream *ps, tunnel_explain_fn *explain, void *arg)
{
    peerstream_exporter(ps)->explain_tunnel = explain;
    peerstream_exporter(ps)->explain_tunnel_arg = arg;
}
