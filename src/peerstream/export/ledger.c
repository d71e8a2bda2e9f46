#include "peerstream/export/ledger.h"

#include <inttypes.h>
#include <stdio.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "grpc/status.h"
#include "peerstream/export/item.h"

/* Consul reads in order, so what is unanswered here delays our heartbeats there. */
#define MOST_SENT_BYTES (2 * MIB)
#define MOST_SENT_ITEMS 1024
/* Once all peers together leave this many unanswered, each gets a narrower window. */
#define CROWDED_SENT_ITEMS 16384
#define FEWEST_SENT_ITEMS 32
/* What a heartbeat or an ACK may have to wait behind, besides one message. */
#define HIGH_WATER (64 * KIB)
#define MESSAGES_PER_RUN 64
#define LARGEST_HEAD 32
#define SPARE_REMOVALS 10000

#define FIRST_RETRY SECOND
#define MOST_RETRY_DOUBLINGS 6
#define RETRY_GRANULARITY 100

struct nonce {
    char text[17];
};

static struct nonce nonce_text(uint64_t number)
{
    struct nonce nonce;

    snprintf(nonce.text, sizeof(nonce.text), "%08" PRIx64, number);
    return nonce;
}

void ledger_init(struct ledger *ledger, struct offer *offer, struct link *link, const char *peer)
{
    *ledger = (struct ledger){ .offer = offer, .link = link, .peer = peer, .next_retry = NEVER };
}

void ledger_fini(struct ledger *ledger)
{
    struct sheet *sheet;

    while ((sheet = map_first(&ledger->services.sheets)) != NULL) {
        uint64_t followed = sheet->granted | sheet->leaving;

        ledger_forget(ledger, sheet, shelf_next(sheet->shelf, &followed));
    }
    ledger->offer->unanswered -= ledger->sent_count;
    for (size_t type = 0; type < ARRAY_LEN(ledger->singles); type++) {
        if (ledger->singles[type] != NULL)
            item_clear_rejection(ledger->singles[type]);
        free(ledger->singles[type]);
    }
    payload_drop(&ledger->sending.payload);
}

bool ledger_is_subscribed(const struct ledger *ledger, enum resource_type type)
{
    return type == RESOURCE_SERVICE ? ledger->wants_services : ledger->singles[type] != NULL;
}

void ledger_subscribe(struct ledger *ledger, enum resource_type type)
{
    if (type == RESOURCE_SERVICE) {
        ledger->wants_services = true;
        ledger->link->ops->wake(ledger->link);
        return;
    }
    struct item *item = ledger->singles[type] = NEW(struct item);
    item->type = type;
    if (type != RESOURCE_LIST || !ledger->link->extended || ledger->holds_strays)
        item_touch(ledger, item);
}

/* Answers come nearly in order, so this seldom looks far. A draft peer may echo no nonce. */
static struct item *find_sent(const struct ledger *ledger, enum resource_type type,
                              const char *nonce)
{
    uint64_t number = strtoull(nonce, NULL, 16);
    bool oldest = is_empty(nonce) && ledger->link->dialect == DIALECT_DRAFT;
    struct item *item;

    if (!oldest && !streq(nonce, nonce_text(number).text))
        return NULL;
    DL_FOREACH(ledger->sent, item) {
        if (item->type == type && (oldest || item->nonce == number))
            break;
    }
    return item;
}

static bool has_changed(const struct item *item)
{
    return item->feed ? (item->sheet->due & feed_bit(item->feed)) != 0 : item->changed;
}

static void acknowledge(struct ledger *ledger, struct item *item, int64_t now)
{
    struct traffic *traffic = ledger->link->traffic;

    traffic->acks_received++;
    traffic->ack_time_total_ms += (uint64_t)(now - item->time);
    ledger->has_acked = true;
    if (item->feed == NULL) {
        item->acked_index = item->sent_index;
        item_clear_rejection(item);
        item_enter(ledger, item, item->changed ? ITEM_QUEUED : ITEM_CURRENT);
        return;
    }
    if (has_changed(item)) {
        uint64_t version = sheet_arrears(item->sheet, item->feed).version;

        sheet_owe(item->sheet, item->feed, (struct arrears){ version, item->sent_index });
    }
    service_item_free(ledger, item);
}

static void reject(struct ledger *ledger, struct item *item, const Rpc__Status *error, int64_t now)
{
    char reason[256];

    if (item->is_delta && error->code == GRPC_FAILED_PRECONDITION) {
        item_enter(ledger, item, ITEM_QUEUED);
        return;
    }
    text_printable(reason, sizeof(reason),
                   is_empty(error->message) ? "the peer gave no reason" : error->message);
    if (item->rejection == NULL)
        log_throttled(LOG_LEVEL_WARN, "peering %s: the peer rejected %s, which will be retried: %s",
                      ledger->peer, item_name(item), reason);
    replace_string(&item->rejection, reason);
    ledger->link->traffic->nacks_received++;
    item->time = now + (FIRST_RETRY << item->failures);
    item->failures = MIN(item->failures + 1, MOST_RETRY_DOUBLINGS);
    item_enter(ledger, item, has_changed(item) ? ITEM_QUEUED : ITEM_REJECTED);
}

void ledger_answer(struct ledger *ledger, enum resource_type type, const Wire__Request *answer,
                   int64_t now)
{
    struct item *item = find_sent(ledger, type, answer->nonce);

    if (item == NULL)
        return;
    ledger->waiting_since = now;

    bool leaving = item->feed != NULL && (item->sheet->leaving & feed_bit(item->feed));
    if (leaving && !ledger_sends_removal(ledger, item->feed))
        ledger_forget(ledger, item->sheet, item->feed);
    else if (leaving && !has_changed(item) && answer->error == NULL)
        ledger_confirm_removal(ledger, item->sheet, item->feed);
    else if (answer->error == NULL)
        acknowledge(ledger, item, now);
    else
        reject(ledger, item, answer->error, now);
    if (ledger_has_work(ledger) || ledger->rejected != NULL || leaving)
        ledger->link->ops->wake(ledger->link);
}

static struct payload *list_payload(const struct ledger *ledger)
{
    Wire__ServiceList list = WIRE__SERVICE_LIST__INIT;

    list.names = (char **)ledger_names(ledger, false);
    list.n_names = ledger->export_count;

    struct payload *payload = payload_of_message(RESOURCE_LIST, &list);
    free(list.names);
    return payload;
}

/* NULL if it is plainly too large. */
static struct payload *service_payload(const struct ledger *ledger, struct item *item)
{
    struct feed *feed = item->feed;
    uint64_t base = sheet_arrears(item->sheet, feed).version;
    bool leaving = (item->sheet->leaving & feed_bit(feed)) != 0;

    item->is_delta = ledger->link->extended && base != 0;
    if (leaving && !ledger_removes_by_delete(ledger))
        return payload_upsert(RESOURCE_SERVICE, feed->name, bytes_of(NULL, 0));
    if (leaving || (ledger->link->dialect == DIALECT_DRAFT && feed->size == 0))
        return payload_delete(feed->name);
    if (ledger->link->extended)
        return payload_ref(feed_change(feed, base));
    return feed->size < LARGEST_PLAIN_MESSAGE ? payload_ref(feed_plain(feed)) : NULL;
}

static struct payload *payload_for(const struct ledger *ledger, struct item *item)
{
    switch (item->type) {
    case RESOURCE_ROOTS:
        return payload_ref(ledger->offer->roots);
    case RESOURCE_ADDRESSES:
        return payload_ref(ledger->offer->addresses);
    case RESOURCE_LIST:
        return list_payload(ledger);
    default:
        return service_payload(ledger, item);
    }
}

static void hold_back(struct ledger *ledger, struct item *item)
{
    static const char reason[] = "held back: it is over the 8 MiB that a Consul takes in one "
                                 "message; split it or trim its metadata";

    if (item->rejection == NULL)
        log_throttled(LOG_LEVEL_WARN, "peering %s: %s is %s", ledger->peer, item_name(item),
                      reason);
    replace_string(&item->rejection, reason);
    item_enter(ledger, item, ITEM_HELD);
}

static struct item *next_item(struct ledger *ledger)
{
    struct sheet *sheet;

    if (ledger->queued_singles != NULL)
        return ledger->queued_singles;

    struct feed *feed = sheaf_take_turn(&ledger->services, &sheet);
    return service_item_obtain(sheet, feed);
}

static void begin_sending(struct ledger *ledger, int64_t now)
{
    struct item *item = next_item(ledger);
    struct payload *payload = payload_for(ledger, item);

    if (payload == NULL ||
        (!ledger->link->extended && payload->size + LARGEST_HEAD > LARGEST_PLAIN_MESSAGE)) {
        payload_drop(&payload);
        hold_back(ledger, item);
        return;
    }
    if (ledger->sent == NULL)
        ledger->waiting_since = now;
    item->nonce = ++ledger->last_nonce;
    item->size = (uint32_t)MIN(payload->size, MOST_SENT_BYTES);
    item->time = now;
    /* What is sent in the middle of a large commit may lack the rest of it. */
    item->sent_index = db_index(ledger->offer->db) - db_is_between_rounds(ledger->offer->db);
    item_enter(ledger, item, ITEM_SENT);
    ledger->sending.payload = payload;
    ledger->sending.next_part = 0;
    ledger->sending.nonce = item->nonce;
}

static void send_part(struct ledger *ledger, int64_t now)
{
    struct blob *tail = ledger->sending.payload->parts[ledger->sending.next_part++];
    struct buffer head = { 0 };

    response_head(&head, ledger->link->dialect, nonce_text(ledger->sending.nonce).text, tail);
    ledger->link->ops->send(ledger->link, buffer_bytes(&head), tail);
    buffer_fini(&head);
    if (ledger->sending.next_part > 1)
        ledger->waiting_since = now; /* The peer has taken the part before. */
    if (ledger->sending.next_part == ledger->sending.payload->count)
        payload_drop(&ledger->sending.payload);
}

static bool has_room(const struct ledger *ledger)
{
    bool is_crowded = ledger->offer->unanswered >= CROWDED_SENT_ITEMS;

    return ledger->sent_count < (is_crowded ? FEWEST_SENT_ITEMS : MOST_SENT_ITEMS) &&
           ledger->sent_bytes < MOST_SENT_BYTES;
}

static bool may_begin(const struct ledger *ledger)
{
    const struct item *single = ledger->queued_singles;

    if (!has_room(ledger))
        return false;
    if (single != NULL)
        return single->type != RESOURCE_LIST || ledger_is_reviewed(ledger);
    if (ledger->link->dialect == DIALECT_DRAFT && ledger->names_saved != ledger->names_version)
        return false;
    return ledger->services.ready != NULL && ledger->wants_services &&
           ledger->resume == RESUME_DONE && ledger_is_reviewed(ledger);
}

static void queue_due_retries(struct ledger *ledger, int64_t now)
{
    struct item *item, *next;

    ledger->next_retry = NEVER;
    DL_FOREACH_SAFE(ledger->rejected, item, next) {
        if (item->time <= now)
            item_enter(ledger, item, ITEM_QUEUED);
        else
            ledger->next_retry = MIN(ledger->next_retry, MAX(item->time, now + RETRY_GRANULARITY));
    }
}

int64_t ledger_run(struct ledger *ledger, int64_t now)
{
    struct link *link = ledger->link;
    const struct item *single;

    if (ledger->next_retry <= now)
        queue_due_retries(ledger, now);
    for (int steps = 0; ledger->sending.payload != NULL || may_begin(ledger); steps++) {
        if (link->ops->backlog(link) >= HIGH_WATER)
            break; /* The driver runs us again when it drains. */
        if (steps == MESSAGES_PER_RUN) {
            link->ops->wake(link);
            break;
        }
        if (ledger->sending.payload == NULL)
            begin_sending(ledger, now);
        if (ledger->sending.payload != NULL)
            send_part(ledger, now);
    }
    DL_COUNT(ledger->queued_singles, single, ledger->queued_count);
    ledger->queued_count += ledger->services.ready_count;
    return ledger->next_retry;
}

bool ledger_has_work(const struct ledger *ledger)
{
    return ledger->queued_singles != NULL || ledger->services.ready != NULL ||
           ledger->sending.payload != NULL;
}

bool ledger_is_settled(const struct ledger *ledger)
{
    return ledger->sent == NULL && !ledger_has_work(ledger) && ledger->resume == RESUME_DONE &&
           ledger_is_reviewed(ledger);
}

bool ledger_has_delivered_roots(const struct ledger *ledger)
{
    const struct item *roots = ledger->singles[RESOURCE_ROOTS];

    return roots != NULL && roots->state == ITEM_CURRENT;
}

bool ledger_is_clogged(const struct ledger *ledger)
{
    size_t leaving = ledger->services.feed_count - ledger->export_count;

    /* A draft peer's removals pass to its next stream, which would only end as well. */
    return ledger->link->dialect != DIALECT_DRAFT &&
           leaving > ledger->peak_export_count + SPARE_REMOVALS;
}

size_t ledger_export_count(const struct ledger *ledger)
{
    return ledger->export_count;
}

const char **ledger_names(const struct ledger *ledger, bool with_leaving)
{
    const char **names =
        xcalloc(map_count(&ledger->services.sheets) * SHELF_SIZE + 1, sizeof(char *));
    const struct sheet *sheet;
    const struct feed *feed;
    size_t count = 0;

    MAP_FOREACH(&ledger->services.sheets, sheet) {
        uint64_t rest = sheet->granted | (with_leaving ? sheet->leaving : 0);

        while ((feed = shelf_next(sheet->shelf, &rest)) != NULL)
            names[count++] = feed->name;
    }
    qsort(names, count, sizeof(char *), compare_strings);
    return names;
}

void ledger_each_trouble(const struct ledger *ledger,
                         void (*visit)(void *arg, const char *name, bool unacknowledged,
                                       const char *rejection),
                         void *arg)
{
    const struct sheet *sheet;
    const struct item *item;

    for (size_t type = 0; type < ARRAY_LEN(ledger->singles); type++) {
        item = ledger->singles[type];
        if (item != NULL && (item->state == ITEM_SENT || item->rejection != NULL))
            visit(arg, item_name(item), item->state == ITEM_SENT, item->rejection);
    }
    MAP_FOREACH(&ledger->services.sheets, sheet) {
        LL_FOREACH2(sheet->items, item, next_on_sheet) {
            if (item->state == ITEM_SENT || item->rejection != NULL)
                visit(arg, item_name(item), item->state == ITEM_SENT, item->rejection);
        }
    }
}
