#include "tunnel/trail.h"

#include "base/clock.h"
#include "base/text.h"

#define TRAIL_LIFE (10 * SECOND)

struct trail {
    char *key;
    uint32_t hops;
    int64_t left_at;
};

static char *key_of(const struct tcp_end *client, const struct tcp_end *listener)
{
    const struct tcp_end ends[] = { *client, *listener };

    return base64_encode(bytes_of(ends, sizeof(ends)), false);
}

void trail_leave(struct flow *flow, const struct tcp_end *service, uint32_t hops)
{
    struct tcp_end local = tcp_end_local(side_socket(&flow->far));

    flow->trail = NEW(struct trail);
    *flow->trail = (struct trail){ key_of(&local, service), hops, clock_now() };
    map_put(&flow->tunnels->trails, flow->trail->key, flow->trail);
}

void trail_forget(struct flow *flow)
{
    if (flow->trail == NULL)
        return;
    map_remove(&flow->tunnels->trails, flow->trail->key);
    free(flow->trail->key);
    free(flow->trail);
    flow->trail = NULL;
}

uint32_t trail_hops(const struct tunnels *tunnels, const struct tcp_end *client,
                    const struct tcp_end *listener)
{
    char *key = key_of(client, listener);
    const struct trail *trail = map_get(&tunnels->trails, key);

    free(key);
    return trail != NULL && clock_now() - trail->left_at < TRAIL_LIFE ? trail->hops : 0;
}
