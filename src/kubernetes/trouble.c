#include "kubernetes/trouble.h"

#include "base/clock.h"
#include "base/log.h"

void kube_trouble_set(struct kube_trouble *trouble, const struct error *err)
{
    if (err == NULL) {
        if (trouble->since_wall_ms != 0)
            log_throttled(LOG_LEVEL_INFO, "Kubernetes: this is over: %s", trouble->err.text);
        *trouble = (struct kube_trouble){ 0 };
        return;
    }
    if (!streq(trouble->err.text, err->text))
        log_throttled(LOG_LEVEL_WARN, "Kubernetes: %s; trying again", err->text);
    if (trouble->since_wall_ms == 0)
        trouble->since_wall_ms = clock_wall();
    trouble->err = *err;
}

const struct kube_trouble *kube_trouble_first(const struct kube_trouble *a,
                                              const struct kube_trouble *b)
{
    if (a == NULL || a->since_wall_ms == 0)
        return b != NULL && b->since_wall_ms != 0 ? b : NULL;
    return b != NULL && b->since_wall_ms != 0 && b->since_wall_ms < a->since_wall_ms ? b : a;
}
