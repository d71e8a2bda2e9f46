#include "tunnel/account.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

static struct tally *total_of(const struct account *account)
{
    return &account->partner->tunnels->total;
}

struct account *account_join(struct partner *partner, const char *service, bool inbound)
{
    char *key = text_lower(xstrdup(service));
    struct account *account = map_get(&partner->accounts[inbound], key);

    if (account == NULL) {
        account = NEW(struct account);
        account->partner = partner;
        account->tally = (struct tally){ .peer = partner->name,
                                         .service = xstrdup(service),
                                         .inbound = inbound };
        map_put(&partner->accounts[inbound], key, account);
    }
    free(key);
    account->tally.flows++;
    account->tally.open++;
    partner->open_flows[inbound]++;
    total_of(account)->flows++;
    total_of(account)->open++;
    return account;
}

void account_leave(struct account **account)
{
    if (*account == NULL)
        return;
    (*account)->tally.open--;
    (*account)->partner->open_flows[(*account)->tally.inbound]--;
    total_of(*account)->open--;
    *account = NULL;
}

void account_note_opened(struct account *account)
{
    if (account != NULL)
        account->tally.last_opened_at = clock_wall();
}

void account_count_bytes(struct account *account, bool to_peer, size_t len)
{
    if (account == NULL)
        return;
    *(to_peer ? &account->tally.bytes_sent : &account->tally.bytes_received) += len;
    *(to_peer ? &total_of(account)->bytes_sent : &total_of(account)->bytes_received) += len;
}

void account_note_failure(struct account *account, const struct flow_failure *why)
{
    if (account == NULL)
        return;

    struct tally *tally = &account->tally;
    int64_t now = clock_wall();
    /* A client that retries in a loop must not crowd out other messages. */
    if (tally->last_failure == NULL || why->cause != tally->last_cause ||
        now / MINUTE != tally->last_failure_at / MINUTE)
        log_throttled(LOG_LEVEL_WARN, "a flow for %s %s %s failed: %s", tally->service,
                      tally->inbound ? "from" : "to", tally->peer, why->err.text);
    tally->failures[why->cause]++;
    total_of(account)->failures[why->cause]++;
    tally->last_cause = why->cause;
    tally->last_failure_at = now;
    replace_string(&tally->last_failure, why->err.text);
}

void account_free(void *arg)
{
    struct account *account = arg;

    free(account->tally.service);
    free(account->tally.last_failure);
    free(account);
}

uint64_t tally_failures(const struct tally *tally)
{
    uint64_t sum = 0;

    for (size_t cause = 0; cause < FLOW_CAUSES; cause++)
        sum += tally->failures[cause];
    return sum;
}

const char *tally_direction(const struct tally *tally)
{
    return tally->inbound ? "inbound" : "outbound";
}

static int compare_tallies(const void *left, const void *right)
{
    const struct tally *a = *(const struct tally *const *)left;
    const struct tally *b = *(const struct tally *const *)right;
    int order = a->peer == b->peer ? strcmp(a->service, b->service) : strcmp(a->peer, b->peer);

    return order != 0 ? order : a->inbound - b->inbound;
}

static void list_accounts(struct buffer *list, const struct partner *partner)
{
    const struct account *account;

    for (size_t i = 0; partner != NULL && i < ARRAY_LEN(partner->accounts); i++) {
        MAP_FOREACH(&partner->accounts[i], account)
            buffer_append(list, &(const struct tally *){ &account->tally }, sizeof(void *));
    }
}

const struct tally **tunnels_tallies(const struct tunnels *tunnels, const char *peer)
{
    const struct partner *partner;
    struct buffer list = { 0 };

    if (peer != NULL) {
        list_accounts(&list, map_get(&tunnels->partners, peer));
    } else {
        MAP_FOREACH(&tunnels->partners, partner)
            list_accounts(&list, partner);
    }
    buffer_append(&list, &(void *){ NULL }, sizeof(void *));
    qsort(list.data, list.len / sizeof(void *) - 1, sizeof(void *), compare_tallies);
    return (const struct tally **)list.data;
}

struct tally tunnels_total(const struct tunnels *tunnels)
{
    return tunnels->total;
}

struct tunnel_usage tunnels_usage(const struct tunnels *tunnels)
{
    return (struct tunnel_usage){ tunnels->flow_count, tunnels->trunk_count, tunnels->budget.held };
}
