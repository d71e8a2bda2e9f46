#include "peerstream/export/ledger.h"

#include <inttypes.h>
#include <stdio.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "grpc/status.h"

/* Consul reads in order, so what is unanswered here delays our heartbeats there. */
#define MOST_SENT_BYTES (2 * MIB)
#define MOST_SENT_ITEMS 1024
/* What a heartbeat or an ACK may have to wait behind, besides one message. */
#define HIGH_WATER (64 * KIB)
#define MESSAGES_PER_RUN 64
#define LARGEST_HEAD 32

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

/* Without a list, a service goes away by a DELETE. */
static bool removes_by_delete(const struct ledger *ledger)
{
    return ledger->link->dialect == DIALECT_DRAFT || ledger->link->extended;
}

static void leave_state(struct item *item)
{
    struct ledger *ledger = item->ledger;

    if (item->state == ITEM_QUEUED) {
        DL_DELETE(ledger->queued, item);
        ledger->queued_count--;
    } else if (item->state == ITEM_SENT) {
        DL_DELETE(ledger->sent, item);
        ledger->sent_count--;
        ledger->sent_bytes -= item->size;
    } else if (item->state == ITEM_REJECTED) {
        DL_DELETE(ledger->rejected, item);
    }
}

static void enter(struct item *item, enum item_state state)
{
    struct ledger *ledger = item->ledger;

    leave_state(item);
    item->state = state;
    item->changed = false;
    if (state == ITEM_QUEUED) {
        /* The single resources go first, since services may have to wait. */
        if (item->type == RESOURCE_SERVICE)
            DL_APPEND(ledger->queued, item);
        else
            DL_PREPEND(ledger->queued, item);
        ledger->queued_count++;
        ledger->link->ops->wake(ledger->link);
    } else if (state == ITEM_SENT) {
        DL_APPEND(ledger->sent, item);
        ledger->sent_count++;
        ledger->sent_bytes += item->size;
    } else if (state == ITEM_REJECTED) {
        DL_APPEND(ledger->rejected, item);
        ledger->next_retry = MIN(ledger->next_retry, item->time);
    }
}

struct item *item_new(struct ledger *ledger, enum resource_type type, const char *name)
{
    struct item *item = xcalloc(1, sizeof(*item) + strlen(name) + 1);

    item->ledger = ledger;
    item->type = type;
    memcpy(item->name, name, strlen(name) + 1);
    if (type == RESOURCE_SERVICE) {
        map_put(&ledger->services, name, item);
        ledger->names_version++;
    } else {
        ledger->singles[type] = item;
    }
    return item;
}

static void unfollow(struct item *item)
{
    if (item->feed == NULL)
        return;
    DL_DELETE2(item->feed->followers, item, prev_follower, next_follower);
    offer_release(item->ledger->offer, item->feed);
    item->feed = NULL;
}

static void item_free(void *arg)
{
    struct item *item = arg;

    if (item == NULL)
        return;
    unfollow(item);
    free(item->rejection);
    free(item);
}

static void forget_service(struct item *item)
{
    leave_state(item);
    item->ledger->names_version++;
    item_free(map_remove(&item->ledger->services, item->name));
}

static void clear_rejection(struct item *item)
{
    replace_string(&item->rejection, NULL);
    item->failures = 0;
}

void item_touch(struct item *item)
{
    if (item == NULL)
        return;
    if (item->state == ITEM_SENT)
        item->changed = true;
    else if (item->state != ITEM_QUEUED)
        enter(item, ITEM_QUEUED);
}

void item_follow(struct item *item, struct feed *feed)
{
    struct ledger *ledger = item->ledger;
    bool by_list = !removes_by_delete(ledger);

    if (by_list && (item->feed == NULL) != (feed == NULL))
        item_touch(ledger->singles[RESOURCE_LIST]);
    unfollow(item);
    clear_rejection(item);
    item->sent_version = item->acked_version = 0;
    item->feed = feed;
    if (feed != NULL)
        DL_APPEND2(feed->followers, item, prev_follower, next_follower);

    if (feed == NULL && by_list && item->state != ITEM_SENT)
        forget_service(item);
    else
        item_touch(item);
}

void item_assume(struct item *item, uint64_t version)
{
    item->acked_version = version;
    if (version == item->feed->version) {
        item->acked_index = db_index(item->ledger->offer->db);
        enter(item, ITEM_CURRENT);
    }
}

void ledger_init(struct ledger *ledger, struct offer *offer, struct link *link, const char *peer)
{
    *ledger = (struct ledger){
        .offer = offer,
        .link = link,
        .peer = peer,
        .needs_review = true,
        .next_retry = NEVER,
    };
}

void ledger_fini(struct ledger *ledger)
{
    map_fini(&ledger->services, item_free);
    for (size_t type = 0; type < ARRAY_LEN(ledger->singles); type++)
        item_free(ledger->singles[type]);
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
    struct item *item = item_new(ledger, type, resource_id(type));
    if (type != RESOURCE_LIST || !ledger->link->extended || ledger->holds_strays)
        item_touch(item);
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

static void acknowledge(struct item *item, int64_t now)
{
    struct traffic *traffic = item->ledger->link->traffic;

    traffic->acks_received++;
    traffic->ack_time_total_ms += (uint64_t)(now - item->time);
    item->ledger->has_acked = true;
    item->acked_version = item->sent_version;
    item->acked_index = item->sent_index;
    clear_rejection(item);
    enter(item, item->changed ? ITEM_QUEUED : ITEM_CURRENT);
}

static void reject(struct item *item, const Rpc__Status *error, int64_t now)
{
    struct ledger *ledger = item->ledger;
    bool was_delta = ledger->link->extended && item->acked_version != 0;
    char reason[256];

    /* Whatever the peer holds now, the whole service replaces it. */
    item->acked_version = 0;
    if (was_delta && error->code == GRPC_FAILED_PRECONDITION) {
        enter(item, ITEM_QUEUED);
        return;
    }
    text_printable(reason, sizeof(reason),
                   is_empty(error->message) ? "the peer gave no reason" : error->message);
    if (item->rejection == NULL)
        log_throttled(LOG_LEVEL_WARN, "peering %s: the peer rejected %s, which will be retried: %s",
                      ledger->peer, item->name, reason);
    replace_string(&item->rejection, reason);
    ledger->link->traffic->nacks_received++;
    item->time = now + (FIRST_RETRY << item->failures);
    item->failures = MIN(item->failures + 1, MOST_RETRY_DOUBLINGS);
    enter(item, item->changed ? ITEM_QUEUED : ITEM_REJECTED);
}

void ledger_answer(struct ledger *ledger, enum resource_type type, const Wire__Request *answer,
                   int64_t now)
{
    struct item *item = find_sent(ledger, type, answer->nonce);

    if (item == NULL)
        return;
    ledger->waiting_since = now;

    bool leaving = type == RESOURCE_SERVICE && item->feed == NULL;
    bool delete_landed = !item->changed && answer->error == NULL;
    if (leaving && (delete_landed || !removes_by_delete(ledger)))
        forget_service(item);
    else if (answer->error == NULL)
        acknowledge(item, now);
    else
        reject(item, answer->error, now);
    if (ledger->queued != NULL || ledger->rejected != NULL || leaving)
        ledger->link->ops->wake(ledger->link);
}

static struct payload *list_payload(const struct ledger *ledger)
{
    Wire__ServiceList list = WIRE__SERVICE_LIST__INIT;
    struct item *item;

    list.names = xcalloc(map_count(&ledger->services), sizeof(char *));
    MAP_FOREACH(&ledger->services, item) {
        if (item->feed != NULL)
            list.names[list.n_names++] = item->name;
    }
    qsort(list.names, list.n_names, sizeof(char *), compare_strings);

    struct payload *payload = payload_of_message(RESOURCE_LIST, &list);
    free(list.names);
    return payload;
}

/* NULL if it is plainly too large. */
static struct payload *service_payload(struct item *item)
{
    const struct link *link = item->ledger->link;
    struct feed *feed = item->feed;

    if (feed == NULL)
        return payload_delete(item->name);
    feed_load(feed);
    item->sent_version = feed->version;
    if (link->extended)
        return payload_ref(feed_change(feed, item->acked_version));
    if (link->dialect == DIALECT_DRAFT && feed->size == 0)
        return payload_delete(item->name);
    return feed->size < LARGEST_PLAIN_MESSAGE ? payload_ref(feed_plain(feed)) : NULL;
}

static struct payload *payload_for(struct item *item)
{
    switch (item->type) {
    case RESOURCE_ROOTS:
        return payload_ref(item->ledger->offer->roots);
    case RESOURCE_ADDRESSES:
        return payload_ref(item->ledger->offer->addresses);
    case RESOURCE_LIST:
        return list_payload(item->ledger);
    default:
        return service_payload(item);
    }
}

static void hold_back(struct item *item)
{
    static const char reason[] = "held back: it is over the 8 MiB that a Consul takes in one "
                                 "message; split it or trim its metadata";

    if (item->rejection == NULL)
        log_throttled(LOG_LEVEL_WARN, "peering %s: %s is %s", item->ledger->peer, item->name,
                      reason);
    replace_string(&item->rejection, reason);
    enter(item, ITEM_HELD);
}

static void begin_sending(struct item *item, int64_t now)
{
    struct ledger *ledger = item->ledger;
    struct payload *payload = payload_for(item);

    if (payload == NULL ||
        (!ledger->link->extended && payload->size + LARGEST_HEAD > LARGEST_PLAIN_MESSAGE)) {
        payload_drop(&payload);
        hold_back(item);
        return;
    }
    if (ledger->sent == NULL)
        ledger->waiting_since = now;
    item->nonce = ++ledger->last_nonce;
    item->size = (uint32_t)MIN(payload->size, MOST_SENT_BYTES);
    item->time = now;
    item->sent_index = db_index(ledger->offer->db);
    enter(item, ITEM_SENT);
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

static bool may_begin(const struct ledger *ledger)
{
    if (ledger->queued == NULL || ledger->sent_count >= MOST_SENT_ITEMS ||
        ledger->sent_bytes >= MOST_SENT_BYTES)
        return false;
    if (ledger->queued->type != RESOURCE_SERVICE)
        return true;
    if (ledger->link->dialect == DIALECT_DRAFT && ledger->names_saved != ledger->names_version)
        return false;
    return ledger->wants_services && ledger->resume == RESUME_DONE;
}

static void queue_due_retries(struct ledger *ledger, int64_t now)
{
    struct item *item, *next;

    ledger->next_retry = NEVER;
    DL_FOREACH_SAFE(ledger->rejected, item, next) {
        if (item->time <= now)
            enter(item, ITEM_QUEUED);
        else
            ledger->next_retry = MIN(ledger->next_retry, MAX(item->time, now + RETRY_GRANULARITY));
    }
}

int64_t ledger_run(struct ledger *ledger, int64_t now)
{
    struct link *link = ledger->link;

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
            begin_sending(ledger->queued, now);
        if (ledger->sending.payload != NULL)
            send_part(ledger, now);
    }
    return ledger->next_retry;
}

bool ledger_has_work(const struct ledger *ledger)
{
    return ledger->queued != NULL || ledger->sending.payload != NULL;
}

bool ledger_is_settled(const struct ledger *ledger)
{
    return ledger->sent == NULL && ledger->queued == NULL && ledger->resume == RESUME_DONE;
}

bool ledger_has_delivered_roots(const struct ledger *ledger)
{
    const struct item *roots = ledger->singles[RESOURCE_ROOTS];

    return roots != NULL && roots->state == ITEM_CURRENT;
}

size_t ledger_export_count(const struct ledger *ledger)
{
    const struct item *item;
    size_t count = 0;

    MAP_FOREACH(&ledger->services, item)
        count += item->feed != NULL;
    return count;
}

const char **ledger_names(const struct ledger *ledger, bool with_leaving)
{
    const char **names = xcalloc(map_count(&ledger->services) + 1, sizeof(char *));
    const struct item *item;
    size_t count = 0;

    MAP_FOREACH(&ledger->services, item) {
        if (with_leaving || item->feed != NULL)
            names[count++] = item->name;
    }
    qsort(names, count, sizeof(char *), compare_strings);
    return names;
}

void ledger_each_trouble(const struct ledger *ledger,
                         void (*visit)(void *arg, const char *name, bool unacknowledged,
                                       const char *rejection),
                         void *arg)
{
    const struct item *item;

    for (size_t type = 0; type < ARRAY_LEN(ledger->singles); type++) {
        item = ledger->singles[type];
        if (item != NULL && (item->state == ITEM_SENT || item->rejection != NULL))
            visit(arg, item->name, item->state == ITEM_SENT, item->rejection);
    }
    MAP_FOREACH(&ledger->services, item) {
        if (item->state == ITEM_SENT || item->rejection != NULL)
            visit(arg, item->name, item->state == ITEM_SENT, item->rejection);
    }
}
