#include "api/ui/lists.h"

#define MAX_ROWS 100

bool ui_read_query(struct request *request, struct page_query *query)
{
    const char *search = request_param(request, "search"), *state = request_param(request, "state");
    struct error err;

    *query = (struct page_query){ .search = search != NULL ? search : "",
                                  .state = state != NULL ? state : "",
                                  .limit = MAX_ROWS };
    if (!request_number(request, "offset", &query->offset, &err) ||
        !request_number(request, "limit", &query->limit, &err)) {
        request_fail(request, &err);
        return false;
    }
    query->limit = MIN(query->limit, MAX_ROWS);
    return true;
}

void ui_list_peerings(struct request *request)
{
    struct page_query query;

    if (ui_read_query(request, &query))
        peering_page(request_api(request)->peerstream, &query, request_on_answer, request);
}
