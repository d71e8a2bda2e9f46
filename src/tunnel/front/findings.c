#include "tunnel/front/findings.h"

#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/duration.h"
#include "tunnel/tally.h"
#include "tunnel/tunnels.h"

bool listener_can_serve(struct tunnels *tunnels, const Stored__Listener *listener,
                        struct error *err)
{
    /* Backwards, so that the error is that of the peer which is preferred. */
    for (size_t i = listener->n_peers; i-- > 0;) {
        if (tunnels_can_reach(tunnels, listener->peers[i], listener->service, listener->port, err))
            return true;
    }
    if (listener->n_peers > 1)
        error_prefix(err, "none of its peers can serve; %s", listener->peers[0]);
    return false;
}

const struct tally *find_recent_failure(const struct tunnels *tunnels, const char *peer,
                                        const char *service, bool inbound, struct error *finding)
{
    const struct tally **tallies = tunnels_tallies(tunnels, peer), *latest = NULL;
    int64_t opened_at[2] = { 0 }; /* Outbound, then inbound. */

    for (const struct tally **at = tallies; *at != NULL; at++) {
        const struct tally *tally = *at;
        bool is_meant = service == NULL ||
                        (tally->inbound == inbound && strcasecmp(tally->service, service) == 0);

        if (!is_meant)
            continue;
        opened_at[tally->inbound] = MAX(opened_at[tally->inbound], tally->last_opened_at);
        if (tally->last_failure != NULL &&
            (latest == NULL || tally->last_failure_at > latest->last_failure_at))
            latest = tally;
    }
    free(tallies);

    int64_t age = latest ? MAX(clock_wall() - latest->last_failure_at, 0) : NEVER;
    if (age > MINUTE) {
        snprintf(finding->text, sizeof(finding->text), "no flow has failed within the last minute");
        return NULL;
    }

    bool is_over = opened_at[latest->inbound] > latest->last_failure_at;
    error_set(finding, ERR_UNAVAILABLE, "a flow of %s to %.80s failed %s ago%s: %s",
              latest->inbound ? "the peer's" : "ours", latest->service,
              duration_text(age / SECOND * SECOND).text,
              is_over ? ", though a later one succeeded" : "", latest->last_failure);
    return is_over ? NULL : latest;
}
