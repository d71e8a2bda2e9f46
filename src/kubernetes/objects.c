#include "kubernetes/objects.h"

#include "base/text.h"

const struct kube_resource kube_services = { "Service", "services", "" };
const struct kube_resource kube_slices = { "EndpointSlice", "endpointslices", "discovery.k8s.io" };
const struct kube_resource kube_events = { "Event", "events", "" };

static const char *text_of(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

const char *kube_text(const json_t *object, const char *key)
{
    return text_of(json_object_get(object, key));
}

static const char *keep(struct kube_object *object, const char *text)
{
    return is_empty(text) ? "" : arena_strdup(&object->arena, text);
}

static void read_annotations(struct kube_object *object, json_t *annotations)
{
    const char *key;
    json_t *value;

    json_object_foreach(annotations, key, value) {
        if (!text_has_prefix(key, KUBE_ANNOTATION_PREFIX))
            continue;
        object->annotations = arena_grow(&object->arena, object->annotations,
                                         object->annotation_count, sizeof(*object->annotations));
        object->annotations[object->annotation_count++] =
            (struct kube_annotation){ keep(object, key), keep(object, text_of(value)) };
    }
}

static void read_ports(struct kube_object *object, const json_t *ports)
{
    size_t index;
    json_t *port;

    object->ports =
        ARENA_ARRAY(&object->arena, struct kube_port, MIN(json_array_size(ports), KUBE_MAX_PORTS));
    json_array_foreach(ports, index, port) {
        const char *name = kube_text(port, "name");
        json_int_t number = json_integer_value(json_object_get(port, "port"));

        if (object->port_count == KUBE_MAX_PORTS)
            object->has_more_ports = true;
        else if (number > 0 && number <= UINT16_MAX)
            object->ports[object->port_count++] = (struct kube_port){
                .name = is_empty(name) ? KUBE_UNNAMED_PORT : keep(object, name),
                .number = (int32_t)number,
            };
    }
}

static void add_endpoint(struct kube_object *object, const char *address, const char *pod,
                         bool ready)
{
    if (!is_empty(address))
        object->endpoints[object->endpoint_count++] =
            (struct kube_endpoint){ keep(object, address), keep(object, pod), ready };
}

static void read_service(struct kube_object *service, const json_t *json)
{
    const json_t *spec = json_object_get(json, "spec"), *status = json_object_get(json, "status");
    const json_t *balancer = json_object_get(json_object_get(status, "loadBalancer"), "ingress");
    size_t index;
    json_t *each;

    service->service_key = service->key;
    service->type = keep(service, kube_text(spec, "type"));
    service->has_selector = json_object_size(json_object_get(spec, "selector")) > 0;
    service->prefers_ipv6 =
        streq(text_of(json_array_get(json_object_get(spec, "ipFamilies"), 0)), "IPv6");
    read_ports(service, json_object_get(spec, "ports"));
    service->endpoints =
        ARENA_ARRAY(&service->arena, struct kube_endpoint, json_array_size(balancer));
    json_array_foreach(balancer, index, each) {
        const char *ip = kube_text(each, "ip");

        add_endpoint(service, is_empty(ip) ? kube_text(each, "hostname") : ip, "", true);
    }
}

static void read_slice(struct kube_object *slice, const json_t *json, const json_t *metadata)
{
    const char *service = kube_text(json_object_get(metadata, "labels"), KUBE_SERVICE_LABEL);
    const json_t *owner = json_array_get(json_object_get(metadata, "ownerReferences"), 0);
    const json_t *endpoints = json_object_get(json, "endpoints");
    size_t index;
    json_t *each;

    if (!is_empty(service))
        slice->service_key = arena_printf(&slice->arena, "%s/%s", slice->namespace, service);
    slice->type = keep(slice, kube_text(json, "addressType"));
    slice->owner_uid = keep(slice, kube_text(owner, "uid"));
    read_ports(slice, json_object_get(json, "ports"));
    slice->endpoints = ARENA_ARRAY(&slice->arena, struct kube_endpoint, json_array_size(endpoints));
    json_array_foreach(endpoints, index, each) {
        const json_t *target = json_object_get(each, "targetRef");

        /* Addresses after the first mean nothing, and a missing `ready` means ready. */
        add_endpoint(slice, text_of(json_array_get(json_object_get(each, "addresses"), 0)),
                     streq(kube_text(target, "kind"), "Pod") ? kube_text(target, "name") : "",
                     !json_is_false(json_object_get(json_object_get(each, "conditions"), "ready")));
    }
}

struct kube_object *kube_object_read(const struct kube_resource *resource, const json_t *json)
{
    const json_t *metadata = json_object_get(json, "metadata");
    struct kube_object *object = NEW(struct kube_object);

    object->resource = resource;
    object->namespace = keep(object, kube_text(metadata, "namespace"));
    object->name = keep(object, kube_text(metadata, "name"));
    object->version = keep(object, kube_text(metadata, "resourceVersion"));
    if (is_empty(object->namespace) || is_empty(object->name) || is_empty(object->version)) {
        kube_object_free(object);
        return NULL;
    }
    object->key = arena_printf(&object->arena, "%s/%s", object->namespace, object->name);
    object->uid = keep(object, kube_text(metadata, "uid"));
    object->created = keep(object, kube_text(metadata, "creationTimestamp"));
    object->is_ending = !is_empty(kube_text(metadata, "deletionTimestamp"));
    read_annotations(object, json_object_get(metadata, "annotations"));
    if (resource == &kube_services)
        read_service(object, json);
    else
        read_slice(object, json, metadata);
    return object;
}

void kube_object_free(struct kube_object *object)
{
    if (object == NULL)
        return;
    arena_fini(&object->arena);
    free(object);
}

const char *kube_annotation(const struct kube_object *object, const char *key)
{
    for (size_t i = 0; i < object->annotation_count; i++)
        if (streq(object->annotations[i].key, key))
            return object->annotations[i].value;
    return NULL;
}

bool kube_is_made_by(const struct kube_object *object, const char *datacenter)
{
    const char *mark = kube_annotation(object, KUBE_MADE_BY);
    const char *slash = mark != NULL ? strchr(mark, '/') : NULL;

    if (slash == NULL || !streq(slash + 1, object->name))
        return false;
    return datacenter == NULL ||
           bytes_equal(bytes_of(mark, (size_t)(slash - mark)), bytes_of_string(datacenter));
}
