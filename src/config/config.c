#include "config/config.h"

#include <errno.h>
#include <strings.h>
#include <sys/stat.h>
#include <utlist.h>

#include "base/file.h"
#include "base/text.h"
#include "config/document.h"
#include "config/spelling.h"

#define LARGEST_FILE (4 * MIB)

/* Reads one document into the config. */
struct loader {
    struct config *config;
    const struct document *document;
    struct reader reader;
};

typedef bool block_fn(struct loader *loader, const json_t *block);

struct unread_block {
    block_fn *load;
    const json_t *block;
    struct unread_block *prev, *next;
};

static void load_later(struct config *config, block_fn *load, const json_t *block)
{
    struct unread_block *unread = ARENA_NEW(&config->arena, struct unread_block);

    *unread = (struct unread_block){ .load = load, .block = block };
    DL_APPEND(config->unread, unread);
}

/* The item is `object` itself, or with a key that member of it. */
static struct config_item *add_item(struct loader *loader, struct config_items *list,
                                    const json_t *object, const char *key)
{
    list->items =
        arena_grow(&loader->config->arena, list->items, list->count, sizeof(*list->items));
    list->items[list->count] = (struct config_item){
        .key = key,
        .value = key != NULL ? json_object_get(object, key) : object,
        .file = loader->document->name,
        .line = document_line(loader->document, object, key),
    };
    return &list->items[list->count++];
}

/* Where another of its kind took that name first, or NULL. */
static const char *claim(struct loader *loader, const char *what, const char *name,
                         const struct config_item *item)
{
    struct arena *arena = &loader->config->arena;

    return map_put(&loader->config->places, arena_printf(arena, "%s %s", what, name),
                   arena_printf(arena, "%s:%d", item->file, item->line));
}

static bool claim_id(struct loader *loader, const char *what, const char *id,
                     const struct config_item *item)
{
    const char *earlier = claim(loader, what, id, item);

    return earlier == NULL ||
           reader_refuse(&loader->reader, item->value, NULL,
                         "the %s at %s also has the ID \"%.80s\"; give each its own \"id\"", what,
                         earlier, id);
}

static bool load_service(struct loader *loader, const json_t *block)
{
    struct config *config = loader->config;
    struct service_definition definition;

    if (!service_definition_read(&loader->reader, block, &definition))
        return false;
    config->definitions =
        arena_grow(&config->arena, config->definitions, config->services.count, sizeof(definition));
    config->definitions[config->services.count] = definition;

    const struct config_item *item = add_item(loader, &config->services, block, NULL);
    bool ok = claim_id(loader, "service", definition.service->id, item);
    for (size_t i = 0; ok && i < definition.check_count; i++)
        ok = claim_id(loader, "check", definition.checks[i]->check->id, item);
    return ok;
}

static bool load_check(struct loader *loader, const json_t *block)
{
    struct config *config = loader->config;
    Stored__Check *check;

    if (!check_definition_read(&loader->reader, block, &check))
        return false;
    config->check_definitions = arena_grow(&config->arena, config->check_definitions,
                                           config->checks.count, sizeof(Stored__Check *));
    config->check_definitions[config->checks.count] = check;
    return claim_id(loader, "check", check->check->id,
                    add_item(loader, &config->checks, block, NULL));
}

static bool load_entry(struct loader *loader, const json_t *block)
{
    struct config *config = loader->config;
    Stored__Exports *entry;

    if (!exports_definition_read(&loader->reader, block, &entry))
        return false;
    add_item(loader, &config->entries, block, NULL);
    if (config->exports == NULL) {
        config->exports = ARENA_NEW(&config->arena, Stored__Exports);
        stored__exports__init(config->exports);
    }
    Stored__Exports *all = config->exports;
    for (size_t i = 0; i < entry->n_exports; i++) {
        all->exports =
            arena_grow(&config->arena, all->exports, all->n_exports, sizeof(Stored__Export *));
        all->exports[all->n_exports++] = entry->exports[i];
    }
    if (entry->n_meta > 0) {
        all->meta = entry->meta;
        all->n_meta = entry->n_meta;
    }
    return true;
}

static bool load_each(struct loader *loader, const json_t *object, const char *key, block_fn *load)
{
    struct blocks blocks = { 0 };
    bool ok = read_blocks(&loader->reader, object, key, &blocks);

    for (size_t i = 0; ok && i < blocks.count; i++)
        load_later(loader->config, load, blocks.items[i]);
    return ok;
}

static const char *kind_of(const json_t *object)
{
    const char *kind = json_string_value(json_field(object, "Kind"));

    return kind != NULL ? kind : "";
}

static bool load_bootstrap_entry(struct loader *loader, const json_t *block)
{
    return !streq(kind_of(block), "exported-services") || load_entry(loader, block);
}

static bool load_config_entries(struct loader *loader, const json_t *block)
{
    return load_each(loader, block, "bootstrap", load_bootstrap_entry);
}

static bool load_listener(struct loader *loader, const json_t *block)
{
    struct config *config = loader->config;
    Stored__Listener *listener;

    if (!listener_definition_read(&loader->reader, block, &listener))
        return false;
    config->listener_definitions = arena_grow(&config->arena, config->listener_definitions,
                                              config->listeners.count, sizeof(Stored__Listener *));
    config->listener_definitions[config->listeners.count] = listener;

    const char *earlier = claim(loader, "listener", listener->listen,
                                add_item(loader, &config->listeners, block, NULL));
    return earlier == NULL ||
           reader_refuse(&loader->reader, block, "Listen",
                         "the listener at %s is on %s too; give each its own port", earlier,
                         listener->listen);
}

static bool load_task(struct loader *loader, const json_t *block)
{
    add_item(loader, &loader->config->tasks, block, NULL);
    return true;
}

static bool load_peering(struct loader *loader, const json_t *block)
{
    /* A Consul agent's own setting, `peering { enabled = true }`, is about no one peer. */
    if (json_field(block, "enabled") == NULL || json_field(block, "name") != NULL)
        add_item(loader, &loader->config->peerings, block, NULL);
    return true;
}

static const struct section {
    const char *key;
    block_fn *load;
} sections[] = {
    { "service", load_service },
    { "services", load_service },
    { "check", load_check },
    { "checks", load_check },
    { "listener", load_listener },
    { "listeners", load_listener },
    { "task", load_task },
    { "tasks", load_task },
    { "peering", load_peering },
    { "peerings", load_peering },
    { "config_entries", load_config_entries },
};

static bool is_section(const char *key)
{
    for (size_t i = 0; i < ARRAY_LEN(sections); i++) {
        if (json_keys_match(key, sections[i].key))
            return true;
    }
    return false;
}

/* Were `sevrice` skipped like an agent's setting, a reload would remove the service. */
static bool load_setting(struct loader *loader, const json_t *object, const char *key)
{
    for (size_t i = 0; i < ARRAY_LEN(sections); i++) {
        if (is_misspelling(key, sections[i].key))
            return reader_refuse(&loader->reader, object, key,
                                 "unknown key \"%s\"; did you mean \"%s\"?", key, sections[i].key);
    }
    add_item(loader, &loader->config->settings, object, key);
    return true;
}

static bool load_sections(struct loader *loader, const json_t *object)
{
    const char *key;
    json_t *value;

    for (size_t i = 0; i < ARRAY_LEN(sections); i++) {
        if (!load_each(loader, object, sections[i].key, sections[i].load))
            return false;
    }
    json_object_foreach((json_t *)object, key, value) {
        if (!is_section(key) && !json_is_null(value) && !load_setting(loader, object, key))
            return false;
    }
    return true;
}

/* A service has a kind too, if it is a proxy or a gateway. */
static bool is_entry(const json_t *object)
{
    const char *kind = kind_of(object);

    if (json_field(object, "Name") && json_field(object, "Services"))
        return true;
    return !is_empty(kind) && !streq(kind, "connect-proxy") && !text_has_suffix(kind, "-gateway");
}

/* The key that shows the object to be a service, as in an API body, or NULL. */
static const char *bare_service_key(const json_t *object)
{
    static const char *const keys[] = { "name", "id", "port" };

    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        if (json_field(object, keys[i]) != NULL)
            return keys[i];
    }
    return NULL;
}

static bool load_object(struct loader *loader, const json_t *object)
{
    if (!json_is_object(object))
        return reader_refuse(&loader->reader, NULL, NULL, "expected a list of objects");
    if (json_field(object, "Node") && json_field(object, "Address"))
        return reader_refuse(&loader->reader, object, "Node",
                             "with \"Node\", this is a body for PUT /v1/catalog/register; a file "
                             "defines services of the gateway's own node");
    if (is_entry(object))
        return load_entry(loader, object);

    const char *key = bare_service_key(object);
    const json_t *service = json_field(object, "service");
    if (key != NULL && (json_is_object(service) || json_is_array(service)))
        return reader_refuse(&loader->reader, object, key,
                             "\"%s\" stands outside the service; check the braces", key);
    return key != NULL ? load_service(loader, object) : load_sections(loader, object);
}

bool config_blame(const struct config *config, const struct reader *reader)
{
    const struct document *document;

    LL_FOREACH(config->documents, document) {
        int line = document_line(document, reader->object, reader->key);

        if (line != 0)
            return failure_in(reader->err, "%s:%d", document->name, line);
    }
    return config->documents != NULL && failure_in(reader->err, "%s:1", config->documents->name);
}

bool config_open(struct config *config, const char *name, struct bytes text, struct error *err)
{
    struct document *document = document_open(name, text, err);

    if (document != NULL)
        LL_PREPEND(config->documents, document);
    return document != NULL;
}

static bool is_parsing(const struct config *config)
{
    return config->documents != NULL && config->documents->root == NULL;
}

bool config_is_reading(const struct config *config)
{
    return config->unread != NULL || is_parsing(config) ||
           config->files_opened < config->file_count;
}

static bool open_next_file(struct config *config, struct error *err)
{
    const char *path = config->files[config->files_opened++];
    struct buffer text = { 0 };
    bool ok = file_read(path, LARGEST_FILE, &text, err) &&
              config_open(config, streq(path, "-") ? "stdin" : path, buffer_bytes(&text), err);

    buffer_fini(&text);
    return ok;
}

static bool parse_on(struct config *config, struct document *document, struct error *err)
{
    if (!document_step(document, err))
        return false;
    if (json_is_object(document->root))
        load_later(config, load_object, document->root);
    for (size_t i = 0; i < json_array_size(document->root); i++)
        load_later(config, load_object, json_array_get(document->root, i));
    return true;
}

bool config_step(struct config *config, struct error *err)
{
    struct loader loader = { config, config->documents, { .arena = &config->arena, .err = err } };
    struct unread_block *unread = config->unread;

    if (unread == NULL)
        return is_parsing(config) ? parse_on(config, config->documents, err)
                                  : open_next_file(config, err);
    DL_DELETE(config->unread, unread);
    return unread->load(&loader, unread->block) || config_blame(config, &loader.reader);
}

static bool read_all(struct config *config, struct error *err)
{
    while (config_is_reading(config)) {
        if (!config_step(config, err))
            return false;
    }
    return true;
}

bool config_parse(struct config *config, const char *name, struct bytes text, struct error *err)
{
    return config_open(config, name, text, err) && read_all(config, err);
}

static void queue_file(struct config *config, const char *path)
{
    config->files = arena_grow(&config->arena, config->files, config->file_count, sizeof(char *));
    config->files[config->file_count++] = path;
}

/* Editors and Kubernetes keep their own files under names that begin with a dot. */
int config_is_definition_file(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');

    return entry->d_name[0] != '.' && entry->d_type != DT_DIR && suffix != NULL &&
           (strcasecmp(suffix, ".json") == 0 || strcasecmp(suffix, ".hcl") == 0);
}

bool config_queue(struct config *config, const char *path, struct error *err)
{
    const char *slash = text_has_suffix(path, "/") ? "" : "/";
    struct dirent **entries;
    struct stat status;

    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode)) {
        queue_file(config, arena_strdup(&config->arena, path));
        return true;
    }
    int count = scandir(path, &entries, config_is_definition_file, alphasort);
    if (count < 0)
        return failure(err, ERR_INVALID, "cannot read %s: %s", path, strerror(errno));
    for (int i = 0; i < count; i++) {
        queue_file(config, arena_printf(&config->arena, "%s%s%s", path, slash, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return true;
}

bool config_load(struct config *config, const char *path, struct error *err)
{
    return config_queue(config, path, err) && read_all(config, err);
}

bool config_shed(struct config *config)
{
    struct document *document = config->documents;

    if (document == NULL)
        return false;
    if (!document_shed(document)) {
        LL_DELETE(config->documents, document);
        document_free(document);
    }
    return true;
}

void config_fini(struct config *config)
{
    struct document *document, *next;

    LL_FOREACH_SAFE(config->documents, document, next)
        document_free(document);
    map_fini(&config->places, NULL);
    arena_fini(&config->arena);
    *config = (struct config){ 0 };
}
