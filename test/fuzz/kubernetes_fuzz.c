/* Whatever an API server lists gives instances that are sorted and distinct. The first object is a
 * Service, and the others are its slices. */
#include <utlist.h>

#include "base/json_splitter.h"
#include "fuzz.h"
#include "kubernetes/instances.h"

static void check_instances(const struct kube_object *service, const struct kube_object *slices)
{
    struct arena arena = { 0 };
    struct kube_offer offer = kube_offer_read(&arena, service);
    size_t count = 0;
    const struct kube_instance *instances =
        offer.name != NULL ? kube_instances(&arena, &offer, service, slices, &count) : NULL;

    for (size_t i = 1; i < count; i++)
        if (strcmp(instances[i - 1].service.id, instances[i].service.id) >= 0)
            abort();
    arena_fini(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct json_splitter splitter = { .layout = SPLIT_ITEMS };
    struct kube_object *service = NULL, *slices = NULL, *slice, *next;
    struct error err;
    json_t *item;

    json_splitter_add(&splitter, bytes_of(data, size));
    while (json_splitter_next(&splitter, &item, &err) && item != NULL) {
        if (service == NULL)
            service = kube_object_read(&kube_services, item);
        else if ((slice = kube_object_read(&kube_slices, item)) != NULL)
            DL_APPEND(slices, slice);
        json_decref(item);
    }
    if (service != NULL)
        check_instances(service, slices);
    DL_FOREACH_SAFE(slices, slice, next)
        kube_object_free(slice);
    kube_object_free(service);
    json_splitter_fini(&splitter);
    return 0;
}
