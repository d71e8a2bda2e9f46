#include "http/budget.h"

#include "http/pointer_key.h"
#include "http/server.h"

static bool is_large(const struct blob *body)
{
    return body != NULL && body->len > HTTP_SMALL_BODY;
}

bool budget_would_grow(const struct http_budget *budget, const struct blob *body)
{
    return is_large(body) && map_get(&budget->bodies, pointer_key(body).text) == NULL;
}

bool refuse_over_budget(struct http_refusal *refusal)
{
    return http_refuse(refusal, STATUS_UNAVAILABLE,
                       "other clients hold the limit of %zu MiB in transit; try again shortly",
                       BUDGET_SIZE / MIB);
}

void budget_hold(struct http_budget *budget, struct blob *body)
{
    if (!is_large(blob_ref(body)))
        return;
    size_t *holders = map_get(&budget->bodies, pointer_key(body).text);

    if (holders == NULL) {
        holders = NEW(size_t);
        map_put(&budget->bodies, pointer_key(body).text, holders);
        budget->held += body->len;
    }
    (*holders)++;
}

void budget_release(struct http_budget *budget, struct blob *body)
{
    size_t *holders = is_large(body) ? map_get(&budget->bodies, pointer_key(body).text) : NULL;

    if (holders != NULL && --*holders == 0) {
        free(map_remove(&budget->bodies, pointer_key(body).text));
        budget->held -= body->len;
    }
    blob_unref(body);
}
