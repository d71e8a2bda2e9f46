/* The commands that write and read the exported-services entry as a whole. */
#include "config/config.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/entries.h"
#include "cli/exports.h"
#include "cli/output.h"

static const struct flag entry_flags[] = {
    { "kind", "KIND", "The only kind of entry; taken for scripts written for Consul",
      .fallback = "exported-services" },
    { "name", "NAME", "The only name of that entry", .fallback = "default" },
    { 0 },
};

struct known_peers {
    struct invocation *cli;
    struct map names;
};

static void warn_unless_known(void *arg, const char *peer)
{
    struct known_peers *known = arg;

    if (map_get(&known->names, peer) == NULL)
        print_warning("%s", warning_of_no_peer(&known->cli->arena, peer));
}

/* From one listing of each, since a hub's entry may name thousands. */
static void warn_about_entry(struct invocation *cli, const Stored__Exports *exports)
{
    struct error unused;
    const json_t *peerings = api_get(cli, "/v1/peerings?brief", &unused);
    struct known_peers known = { .cli = cli };
    size_t index;
    json_t *peering;

    json_array_foreach(peerings, index, peering)
        map_put(&known.names, field_text(peering, "Name"), peering);
    if (peerings != NULL)
        exports_each_named_peer(exports, warn_unless_known, &known);
    map_fini(&known.names, NULL);
    warn_about_loopback(cli, exports, api_get(cli, exportable_path(cli, NULL, NULL), &unused));
}

static bool write_entry(struct invocation *cli, const struct config *config, struct error *err)
{
    if (config->exports == NULL)
        return failure(err, ERR_INVALID, "%s holds no entry with Kind = \"exported-services\"",
                       cli->operands[0]);
    if (api_send(cli, "PUT", "/v1/config", exports_definition_json(config->exports), err) == NULL)
        return false;
    print_line("Wrote the exports: %zu %s", config->exports->n_exports,
               config->exports->n_exports == 1 ? "service" : "services");
    warn_about_entry(cli, config->exports);
    if (config->services.count > 0)
        print_warning("%s also holds services, which only \"peerstream services register\" sends",
                      config->services.items[0].file);
    return true;
}

static bool run_write(struct invocation *cli, struct error *err)
{
    struct config config = { 0 };
    bool ok = config_load(&config, cli->operands[0], err) && write_entry(cli, &config, err);

    config_fini(&config);
    return ok;
}

static bool run_read(struct invocation *cli, struct error *err)
{
    if (!streq(flag_text(cli, "kind"), "exported-services") ||
        !streq(flag_text(cli, "name"), "default"))
        return misuse(cli, err, "the only entry is --kind exported-services --name default");

    const json_t *entry = read_exports_entry(cli, err);
    if (entry != NULL)
        print_json(entry);
    return entry != NULL;
}

const struct command config_commands[] = {
    {
        .name = "config write",
        .operands = "FILE",
        .min_operands = 1,
        .max_operands = 1,
        .summary = "Replace all exports with those in a file",
        .details =
            "The file is Consul's exported-services entry, in JSON or HCL; - is standard input.",
        .example = "peerstream config write exports.hcl",
        .flags = { api_flags },
        .run = run_write,
    },
    {
        .name = "config read",
        .summary = "Print all exports, as a file for \"config write\"",
        .details = "It prints JSON, whatever the --format.",
        .example = "peerstream config read > exports.json",
        .flags = { entry_flags, format_flags, api_flags },
        .run = run_read,
    },
    { 0 },
};
