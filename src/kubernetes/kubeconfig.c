#include "kubernetes/kubeconfig.h"

#include <strings.h>
#include <yaml.h>

#include "base/address.h"
#include "base/file.h"
#include "base/text.h"

#define ACCOUNT_FOLDER "/var/run/secrets/kubernetes.io/serviceaccount/"
#define MAX_FILE (4 * MIB)
#define MAX_FLOW_DEPTH 64 /* libyaml's time grows with its square. */

struct kubeconfig_reader {
    struct arena *arena;
    const char *path;
    yaml_document_t document;
};

static char *read_text(struct arena *arena, const char *path, struct error *err)
{
    struct buffer contents = { 0 };
    bool ok = file_read(path, MAX_FILE, &contents, err);
    char *text = ok ? arena_strdup(arena, contents.len > 0 ? (char *)contents.data : "") : NULL;

    buffer_fini(&contents);
    return text;
}

char *kube_config_read_token(const char *file, struct error *err)
{
    static const char space[] = " \t\r\n";
    struct arena arena = { 0 };
    const char *text = read_text(&arena, file, err);
    char *token = NULL;

    if (text != NULL) {
        text += text_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0;
        text += strspn(text, space);
        size_t len = strcspn(text, space);

        if (len > 0 && text[len + strspn(text + len, space)] == '\0')
            token = xstrndup(text, len);
        else
            error_set(err, ERR_INVALID, "%s must hold one token, on one line", file);
    }
    arena_fini(&arena);
    return token;
}

static bool load_in_cluster(struct arena *arena, struct kube_config *config, struct error *err)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    uint64_t number;

    if (is_empty(host) || port == NULL || !text_to_uint(port, UINT16_MAX, &number))
        return failure(
            err, ERR_INVALID,
            "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set, so this is "
            "no pod; give the path of a kubeconfig");
    config->url = arena_printf(arena, "https://%s", address_text(host, (unsigned)number).text);
    config->token_file = ACCOUNT_FOLDER "token";
    config->roots_pem = read_text(arena, ACCOUNT_FOLDER "ca.crt", err);
    return config->roots_pem != NULL ||
           failure_in(err, "the pod needs automountServiceAccountToken");
}

static const char *text_of(const yaml_node_t *node)
{
    return node != NULL && node->type == YAML_SCALAR_NODE ? (char *)node->data.scalar.value : NULL;
}

static bool is_null(const yaml_node_t *node)
{
    const char *text = text_of(node);

    return text != NULL && (is_empty(text) || (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                                               (streq(text, "~") || streq(text, "null"))));
}

/* NULL if `mapping` is none, or the key is absent or has no value. */
static yaml_node_t *field(struct kubeconfig_reader *reader, const yaml_node_t *mapping,
                          const char *key)
{
    if (mapping == NULL || mapping->type != YAML_MAPPING_NODE)
        return NULL;
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        const char *name = text_of(yaml_document_get_node(&reader->document, pair->key));
        yaml_node_t *value = yaml_document_get_node(&reader->document, pair->value);

        if (name != NULL && streq(name, key))
            return is_null(value) ? NULL : value;
    }
    return NULL;
}

static const char *text_field(struct kubeconfig_reader *reader, const yaml_node_t *mapping,
                              const char *key)
{
    const char *text = text_of(field(reader, mapping, key));

    return text != NULL ? arena_strdup(reader->arena, text) : NULL;
}

/* A relative one counts from the kubeconfig's folder. */
static const char *path_field(struct kubeconfig_reader *reader, const yaml_node_t *mapping,
                              const char *key)
{
    const char *path = text_field(reader, mapping, key), *slash = strrchr(reader->path, '/');

    if (path == NULL || path[0] == '/' || slash == NULL)
        return path;
    return arena_printf(reader->arena, "%.*s/%s", (int)(slash - reader->path), reader->path, path);
}

/* From KEY-data, or else from the file that KEY names. */
static bool pem_field(struct kubeconfig_reader *reader, const yaml_node_t *mapping, const char *key,
                      char **pem, struct error *err)
{
    const char *data = text_field(reader, mapping, arena_printf(reader->arena, "%s-data", key));
    const char *path = path_field(reader, mapping, key);
    struct buffer decoded = { 0 };

    if (data == NULL)
        return path == NULL || (*pem = read_text(reader->arena, path, err)) != NULL ||
               failure_in(err, "%s", key);
    if (base64_decode(data, &decoded) && decoded.len > 0)
        *pem = arena_strdup(reader->arena, (char *)decoded.data);
    buffer_fini(&decoded);
    return *pem != NULL || failure(err, ERR_INVALID, "%s-data is not base64", key);
}

/* With a `kind` of "user": the `user` of the item of `users` that has this name. */
static bool find_named(struct kubeconfig_reader *reader, const char *kind, const char *name,
                       const yaml_node_t **found, struct error *err)
{
    const yaml_node_t *list = field(reader, yaml_document_get_root_node(&reader->document),
                                    arena_printf(reader->arena, "%ss", kind));

    if (list != NULL && list->type == YAML_SEQUENCE_NODE) {
        for (const yaml_node_item_t *at = list->data.sequence.items.start;
             at < list->data.sequence.items.top; at++) {
            const yaml_node_t *item = yaml_document_get_node(&reader->document, *at);
            const char *its_name = text_of(field(reader, item, "name"));

            *found = field(reader, item, kind);
            if (its_name != NULL && streq(its_name, name))
                return true;
        }
    }
    return failure(err, ERR_INVALID, "it has no %s named \"%.80s\"", kind, name);
}

static bool read_cluster(struct kubeconfig_reader *reader, const yaml_node_t *cluster,
                         struct kube_config *config, struct error *err)
{
    const char *url = text_field(reader, cluster, "server");
    const char *skip = text_field(reader, cluster, "insecure-skip-tls-verify");

    if (url == NULL)
        return failure(err, ERR_INVALID, "its cluster has no server");
    if (field(reader, cluster, "proxy-url") != NULL)
        return failure(err, ERR_INVALID, "proxy-url is not supported; name the server itself");
    config->url = arena_printf(reader->arena, "%s%.*s", strstr(url, "://") ? "" : "https://",
                               (int)strlen(url) - text_has_suffix(url, "/"), url);
    config->server_name = text_field(reader, cluster, "tls-server-name");
    config->skip_verify = skip != NULL && strcasecmp(skip, "true") == 0;
    return pem_field(reader, cluster, "certificate-authority", &config->roots_pem, err);
}

static bool read_user(struct kubeconfig_reader *reader, const yaml_node_t *user,
                      struct kube_config *config, struct error *err)
{
    static const char advice[] = "give it a token, a tokenFile or a client certificate";
    static const char *const unsupported[] = { "auth-provider", "username", "as" };
    const yaml_node_t *exec = field(reader, user, "exec");
    const char *command = text_field(reader, exec, "command");

    if (exec != NULL)
        return failure(
            err, ERR_INVALID,
            "its user has \"exec\", and the gateway will not run the command \"%.80s\"; %s",
            command != NULL ? command : "", advice);
    for (size_t i = 0; i < ARRAY_LEN(unsupported); i++)
        if (field(reader, user, unsupported[i]) != NULL)
            return failure(err, ERR_INVALID, "its user has \"%s\", which is not supported; %s",
                           unsupported[i], advice);
    config->token = text_field(reader, user, "token");
    config->token_file = path_field(reader, user, "tokenFile");
    if (!pem_field(reader, user, "client-certificate", &config->certificate_pem, err) ||
        !pem_field(reader, user, "client-key", &config->key_pem, err))
        return false;
    return (config->certificate_pem == NULL) == (config->key_pem == NULL) ||
           failure(err, ERR_INVALID, "its user needs both client-certificate and client-key");
}

static bool read_context(struct kubeconfig_reader *reader, struct kube_config *config,
                         struct error *err)
{
    const yaml_node_t *context, *cluster, *user = NULL;
    const char *name =
        text_field(reader, yaml_document_get_root_node(&reader->document), "current-context");

    if (name == NULL)
        return failure(err, ERR_INVALID,
                       "it has no current-context; set one with \"kubectl config use-context\"");
    if (!find_named(reader, "context", name, &context, err))
        return false;

    const char *cluster_name = text_field(reader, context, "cluster");
    const char *user_name = text_field(reader, context, "user");
    return find_named(reader, "cluster", cluster_name ? cluster_name : "", &cluster, err) &&
           (user_name == NULL || find_named(reader, "user", user_name, &user, err)) &&
           read_cluster(reader, cluster, config, err) && read_user(reader, user, config, err);
}

static bool nests_too_deep(struct bytes text)
{
    int depth = 0;

    for (size_t i = 0; i < text.len && depth <= MAX_FLOW_DEPTH; i++) {
        if (text.data[i] == '[' || text.data[i] == '{')
            depth++;
        else if (depth > 0 && (text.data[i] == ']' || text.data[i] == '}'))
            depth--;
    }
    return depth > MAX_FLOW_DEPTH;
}

static bool parse(struct bytes text, yaml_document_t *document, struct error *err)
{
    yaml_parser_t parser;

    if (text.len == 0)
        return failure(err, ERR_INVALID, "it is empty");
    if (nests_too_deep(text))
        return failure(err, ERR_LIMIT, "it is nested over the limit of %d levels", MAX_FLOW_DEPTH);
    if (!yaml_parser_initialize(&parser))
        abort(); /* Only for lack of memory. */
    yaml_parser_set_input_string(&parser, text.data, text.len);
    bool ok = yaml_parser_load(&parser, document) ||
              failure(err, ERR_INVALID, "invalid YAML at line %zu: %s",
                      parser.problem_mark.line + 1, parser.problem);
    yaml_parser_delete(&parser);
    return ok;
}

bool kube_config_load(struct arena *arena, const char *source, struct kube_config *config,
                      struct error *err)
{
    struct kubeconfig_reader reader = { .arena = arena, .path = source };
    struct buffer text = { 0 };

    *config = (struct kube_config){ 0 };
    if (streq(source, KUBE_IN_CLUSTER))
        return load_in_cluster(arena, config, err);
    if (streq(source, "-"))
        return failure(err, ERR_INVALID, "a kubeconfig must be a file that can be read again");

    bool was_read = file_read(source, MAX_FILE, &text, err);
    bool was_parsed = was_read && parse(buffer_bytes(&text), &reader.document, err);
    bool ok = was_parsed && read_context(&reader, config, err);

    if (was_parsed)
        yaml_document_delete(&reader.document);
    if (was_read && !ok)
        error_prefix(err, "%s", source);
    buffer_fini(&text);
    return ok;
}
