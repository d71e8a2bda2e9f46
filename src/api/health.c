/* /v1/health */
#include "api/listing/listing.h"
#include "api/routes.h"

static void get_service(struct request *request)
{
    listing_serve(request, &health_of_service_layout);
}

static void get_services(struct request *request)
{
    listing_serve(request, &health_of_all_layout);
}

static void get_checks(struct request *request)
{
    listing_serve(request, &checks_of_service_layout);
}

static void get_node(struct request *request)
{
    listing_serve(request, &checks_of_node_layout);
}

static void get_state(struct request *request)
{
    const char *state = request_argument(request, 0);

    if (streq(state, "any") || streq(state, health_name(health_parse(state))))
        listing_serve(request, &checks_in_state_layout);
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
