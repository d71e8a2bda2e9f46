#include "api/listing/listing.h"

#include "api/blocking.h"
#include "api/internal.h"
#include "api/listing/edition.h"
#include "base/text.h"
#include "catalog/views.h"
#include "cluster/cluster.h"

static bool check_view(const char *view, struct error *err)
{
    const char *star = strchr(view, '*');

    if (star != NULL && star[1] != '\0')
        return failure(err, ERR_INVALID, "\"%.80s\" is no pattern; a * may only be at the end",
                       view);
    return !streq(view, MERGED_VIEW) || failure(err, ERR_INVALID, "\"%s\" is no peer's name", view);
}

static bool choose_view(struct request *request, const char **view, struct error *err)
{
    const struct api *api = request_api(request);
    const char *peer = request_place(request, "peer"), *datacenter = request_place(request, "dc");
    bool merges = true;

    if (datacenter != NULL && !streq(datacenter, cluster_datacenter(api->cluster))) {
        if (strchr(datacenter, '*') == NULL && !catalog_knows_peer(api->catalog, datacenter))
            return failure(err, ERR_INVALID,
                           "\"%.80s\" is neither this datacenter nor a peer; "
                           "/v1/catalog/datacenters lists them",
                           datacenter);
        if (peer != NULL && !streq(peer, datacenter))
            return failure(err, ERR_INVALID,
                           "?dc and ?peer name different peers; give one of them");
        peer = datacenter;
    }
    if (!request_flag(request, "merge-imports", &merges, err))
        return false;
    *view = peer == NULL && merges ? catalog_default_view(api->catalog) : peer;
    return peer == NULL || check_view(peer, err);
}

/* With ?passing, a change of health changes even a read that shows no checks. */
static enum topic_kind with_health(enum topic_kind kind)
{
    switch (kind) {
    case TOPIC_SERVICE:
        return TOPIC_SERVICE_HEALTH;
    case TOPIC_NODE:
        return TOPIC_NODE_HEALTH;
    case TOPIC_SERVICES:
        return TOPIC_HEALTH;
    default:
        return kind;
    }
}

static enum topic_kind topic_kind_of(const struct layout *layout, const char *view, bool passing)
{
    /* Which of a peer's nodes are shown then depends on the health of every service. */
    if (layout->by_node && view_is_merged(view))
        return TOPIC_HEALTH;
    return passing ? with_health(layout->topic) : layout->topic;
}

static void answer(struct request *request, void *asked)
{
    editions_serve(call_of(request)->server->editions, request, asked);
}

void listing_serve(struct request *request, const struct layout *layout)
{
    struct asked_listing *asked = ARENA_NEW(request_arena(request), struct asked_listing);
    struct error err;

    if (!choose_view(request, &asked->topic.peer, &err) ||
        !request_flag(request, "passing", &asked->passing, &err)) {
        request_fail(request, &err);
        return;
    }
    asked->layout = layout;
    asked->filter_shape = call_of(request)->route->filter_shape;
    asked->topic.kind = topic_kind_of(layout, asked->topic.peer, asked->passing);
    asked->topic.name = request_argument(request, 0);
    blocking_read(request, (struct interest){ .topics = { asked->topic }, .topic_count = 1 },
                  answer, asked);
}
