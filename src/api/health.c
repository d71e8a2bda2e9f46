/* /v1/health */
#include "api/listing.h"
#include "api/routes.h"

#define ANY_HEALTH (-1)

static void render_service(struct listing *listing)
{
    write_list(&listing->out, NULL);
    listing_add_instances(listing, listing_service(listing), write_health_entry);
    write_list_end(&listing->out);
}

static void render_services(struct listing *listing)
{
    void **services = map_sorted(&listing->source->services);

    write_list(&listing->out, NULL);
    for (size_t i = 0; services[i] != NULL; i++)
        listing_add_instances(listing, services[i], write_health_entry);
    write_list_end(&listing->out);
    free(services);
}

/* Adds those that belong to `owner`, which is NULL for a node, and frees the list. */
static void add_checks(struct listing *listing, struct shown_checks checks,
                       const struct instance *owner, int health)
{
    for (size_t i = 0; i < checks.count; i++) {
        const struct shown_check *check = &checks.items[i];

        if (check->instance == owner &&
            (health == ANY_HEALTH || health == (int)shown_health(check)))
            listing_add(listing, NULL, write_check, check);
    }
    free(checks.items);
}

static void add_checks_of_instances(struct listing *listing, const struct instance **instances,
                                    int health)
{
    for (size_t i = 0; instances[i] != NULL; i++) {
        if (listing_wants_instance(listing, instances[i]))
            add_checks(listing, checks_of_instance(instances[i]), instances[i], health);
    }
    free(instances);
}

static void add_checks_of_node(struct listing *listing, const struct node *node, int health)
{
    if (node == NULL || !listing_wants_node(listing, node_message(node)))
        return;
    add_checks(listing, checks_of_node(node), NULL, health);
    add_checks_of_instances(listing, sorted_instances_of(node), health);
}

static void render_checks(struct listing *listing)
{
    const struct service *service = listing_service(listing);

    write_list(&listing->out, NULL);
    if (service != NULL)
        add_checks_of_instances(listing, (const struct instance **)map_sorted(&service->instances),
                                ANY_HEALTH);
    write_list_end(&listing->out);
}

static void render_node(struct listing *listing)
{
    write_list(&listing->out, NULL);
    add_checks_of_node(listing, listing_node(listing), ANY_HEALTH);
    write_list_end(&listing->out);
}

static void render_state(struct listing *listing)
{
    int health = streq(listing->name, "any") ? ANY_HEALTH : (int)health_parse(listing->name);
    void **nodes = map_sorted(&listing->source->nodes);

    write_list(&listing->out, NULL);
    for (size_t i = 0; nodes[i] != NULL; i++)
        add_checks_of_node(listing, nodes[i], health);
    write_list_end(&listing->out);
    free(nodes);
}

static void get_service(struct request *request)
{
    listing_serve(request, TOPIC_SERVICE_HEALTH, render_service);
}

static void get_services(struct request *request)
{
    listing_serve(request, TOPIC_HEALTH, render_services);
}

static void get_checks(struct request *request)
{
    listing_serve(request, TOPIC_SERVICE_HEALTH, render_checks);
}

static void get_node(struct request *request)
{
    listing_serve(request, TOPIC_NODE_HEALTH, render_node);
}

static void get_state(struct request *request)
{
    const char *state = request_argument(request, 0);

    if (streq(state, "any") || streq(state, health_name(health_parse(state))))
        listing_serve(request, TOPIC_HEALTH, render_state);
    else
        request_refuse(request, ERR_INVALID,
                       "\"%.40s\" is no state; use passing, warning, critical or any", state);
}

const struct route health_routes[] = {
    { "GET", "/v1/health/service/**", get_service, .filter_shape = health_entry_shape },
    { "GET", "/v1/health/services", get_services, .filter_shape = health_entry_shape },
    { "GET", "/v1/health/checks/**", get_checks, .filter_shape = check_shape },
    { "GET", "/v1/health/node/**", get_node, .filter_shape = check_shape },
    { "GET", "/v1/health/state/*", get_state, .filter_shape = check_shape },
    { 0 },
};
