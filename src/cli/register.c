/* The commands that add and remove the gateway's own services. */
#include "base/address.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "config/config.h"

static const struct flag register_flags[] = {
    { "name", "NAME", .help = "The service's name" },
    { "id", "ID", .help = "This instance's ID (default: the name)" },
    { "address", "HOST", .help = "Where it is reached (default: the gateway's --node-address)" },
    { "port", "PORT", "Its port", .kind = FLAG_NUMBER },
    { "wan-address", "HOST:PORT", .help = "Where other sites reach it" },
    { "tag", "TAG", "A tag", .kind = FLAG_REPEATED },
    { "meta", "KEY=VALUE", "Metadata", .kind = FLAG_REPEATED },
    { 0 },
};

static const struct flag deregister_flags[] = {
    { "id", "ID", .help = "The instance's ID" },
    { "node", "NODE", .help = "Its node, if not the gateway's; without --id, all of that node" },
    { 0 },
};

static bool add_wan_address(struct invocation *cli, json_t *body, struct error *err)
{
    struct address wan;

    if (!flag_is_given(cli, "wan-address"))
        return true;
    if (!address_parse(flag_text(cli, "wan-address"), &wan, err))
        return misuse(cli, err, "--wan-address: %s", err->text);
    json_object_set_new(body, "TaggedAddresses",
                        json_pack("{s{ss si}}", "wan", "Address", wan.host, "Port", wan.port));
    return true;
}

static bool check_address(struct invocation *cli, struct error *err)
{
    const char *host = flag_text(cli, "address");
    struct address address;

    if (flag_number(cli, "port") > UINT16_MAX)
        return misuse(cli, err, "--port must be from 0 to 65535");
    return is_empty(host) || address_parse(address_text(host, 1).text, &address, err) ||
           misuse(cli, err,
                  "--address takes a host name or an IP address; the port goes in --port");
}

static bool register_by_flags(struct invocation *cli, struct error *err)
{
    const char *name = flag_text(cli, "name"), *id = flag_text(cli, "id");
    size_t tag_count;
    char **tags = flag_list(cli, "tag", &tag_count);

    if (is_empty(name))
        return misuse(cli, err, "give --name NAME, or files that define services");
    json_t *body = cli_keep(cli, json_pack("{ss ss* ss* sI so}", "Name", name, "ID", id, "Address",
                                           flag_text(cli, "address"), "Port",
                                           (json_int_t)flag_number(cli, "port"), "Tags",
                                           json_of_strings(tags, tag_count)));
    if (!check_address(cli, err) || !add_wan_address(cli, body, err) ||
        !add_meta_flags(cli, body, err) ||
        api_send(cli, "PUT", "/v1/agent/service/register", json_incref(body), err) == NULL)
        return false;
    print_line("Registered %s", is_empty(id) ? name : id);
    return true;
}

/* All of them, before anything is sent, so that a bad file changes nothing. */
static bool load_files(struct invocation *cli, const char *naming_flag, struct config *config,
                       struct error *err)
{
    for (size_t i = 0; i < cli->operand_count; i++) {
        if (config_load(config, cli->operands[i], err))
            continue;
        if (err->kind == ERR_NOT_FOUND && strpbrk(cli->operands[i], "./") == NULL)
            error_set(err, err->kind, "%s; if it is no file, write %s %s", err->text, naming_flag,
                      cli->operands[i]);
        return false;
    }
    if (config->services.count + config->checks.count > 0)
        return true;
    if (config->entries.count > 0)
        return failure(err, ERR_INVALID,
                       "%s holds exports, not services; use \"peerstream config write\"",
                       config->entries.items[0].file);
    if (config->settings.count > 0)
        return failure(err, ERR_INVALID,
                       "%s:%d: found \"%.80s\", but no \"service\" or \"services\"",
                       config->settings.items[0].file, config->settings.items[0].line,
                       config->settings.items[0].key);
    return failure(err, ERR_INVALID, "%s defines no service", cli->operands[0]);
}

static bool send_item(struct invocation *cli, const char *path, const struct config_item *item,
                      struct error *err)
{
    if (api_send(cli, "PUT", path, json_incref((json_t *)item->value), err) != NULL)
        return true;
    if (err->kind != ERR_UNAVAILABLE && err->kind != ERR_DENIED)
        error_prefix(err, "%s:%d", item->file, item->line);
    return false;
}

static bool register_config(struct invocation *cli, const struct config *config, struct error *err)
{
    for (size_t i = 0; i < config->services.count; i++) {
        if (!send_item(cli, "/v1/agent/service/register", &config->services.items[i], err))
            return false;
        print_line("Registered %s", config->definitions[i].service->id);
    }
    for (size_t i = 0; i < config->checks.count; i++) {
        if (!send_item(cli, "/v1/agent/check/register", &config->checks.items[i], err))
            return false;
        print_line("Registered the check %s", config->check_definitions[i]->check->id);
    }
    if (config->entries.count > 0)
        print_warning("%s also holds exports, which only \"peerstream config write\" sends",
                      config->entries.items[0].file);
    if (config->listeners.count > 0)
        print_warning("%s also holds listeners, which only apply and serve --config take",
                      config->listeners.items[0].file);
    return true;
}

static bool run_register(struct invocation *cli, struct error *err)
{
    struct config config = { 0 };

    if (cli->operand_count == 0)
        return register_by_flags(cli, err);
    for (const struct flag *flag = register_flags; flag->name != NULL; flag++) {
        if (flag_is_given(cli, flag->name))
            return misuse(cli, err, "give files or --%s, not both", flag->name);
    }
    bool ok = load_files(cli, "--name", &config, err) && register_config(cli, &config, err);
    config_fini(&config);
    return ok;
}

/* `kind` is "service" or "check". */
static bool deregister(struct invocation *cli, const char *kind, const char *id, struct error *err)
{
    const char *path = API_PATH(cli, "/v1/agent/{}/deregister/{}", kind, id);

    if (api_send(cli, "PUT", path, NULL, err) == NULL)
        return false;
    print_line("Deregistered %s%s", streq(kind, "check") ? "the check " : "", id);
    return true;
}

/* One that has gone already must not keep the rest of a file registered. */
static bool deregister_if_there(struct invocation *cli, const char *kind, const char *id,
                                struct error *err)
{
    if (deregister(cli, kind, id, err))
        return true;
    if (err->kind == ERR_NOT_FOUND)
        print_warning("the %s %s was not registered", kind, id);
    return err->kind == ERR_NOT_FOUND;
}

/* The checks go first, since a service takes its own with it. */
static bool deregister_config(struct invocation *cli, const struct config *config,
                              struct error *err)
{
    bool ok = true;

    for (size_t i = 0; ok && i < config->checks.count; i++)
        ok = deregister_if_there(cli, "check", config->check_definitions[i]->check->id, err);
    for (size_t i = 0; ok && i < config->services.count; i++)
        ok = deregister_if_there(cli, "service", config->definitions[i].service->id, err);
    return ok;
}

static bool deregister_by_id(struct invocation *cli, const char *id, struct error *err)
{
    if (deregister(cli, "service", id, err))
        return true;
    if (err->kind == ERR_NOT_FOUND)
        error_set(err, ERR_NOT_FOUND,
                  "this gateway's node has no service with the ID \"%s\"; see \"peerstream "
                  "services list\", and add --node for one on another node",
                  id);
    return false;
}

/* A member's node holds all that its agent and its --config registered. */
static bool check_not_a_member(struct invocation *cli, const char *node, struct error *err)
{
    const json_t *members = api_get(cli, "/v1/cluster/members", err);
    size_t index;
    json_t *member;

    json_array_foreach(members, index, member) {
        if (streq(field_text(member, "Node"), node))
            return failure(err, ERR_CONFLICT,
                           "%s is one of this datacenter's gateways; name an instance with --id, "
                           "or first run \"peerstream cluster remove\"",
                           node);
    }
    return members != NULL;
}

/* The catalog takes the removal of what is not there, so a misspelling is looked for first. */
static bool deregister_from_node(struct invocation *cli, const char *node, const char *id,
                                 struct error *err)
{
    const json_t *found = api_get(
        cli, API_PATH(cli, "/v1/catalog/node/{}?consistent&merge-imports=false", node), err);

    if (found == NULL || (id == NULL && !check_not_a_member(cli, node, err)))
        return false;
    if (!streq(field_text(json_field(found, "Node"), "Node"), node))
        return failure(err, ERR_NOT_FOUND,
                       "there is no node named %s; see \"peerstream services list\"", node);
    if (id != NULL && json_object_get(json_field(found, "Services"), id) == NULL)
        return failure(
            err, ERR_NOT_FOUND,
            "node %s has no service with the ID \"%s\"; see \"peerstream services list\"", node,
            id);
    if (api_send(cli, "PUT", "/v1/catalog/deregister",
                 json_pack("{ss ss*}", "Node", node, "ServiceID", id), err) == NULL)
        return false;
    print_line("Deregistered %s from %s", id != NULL ? id : "everything", node);
    return true;
}

static bool run_deregister(struct invocation *cli, struct error *err)
{
    struct config config = { 0 };

    if (flag_is_given(cli, "node") && (cli->operand_count > 0 || is_empty(flag_text(cli, "node"))))
        return misuse(cli, err, "--node takes a node's name, and goes with --id, not with files");
    if (flag_is_given(cli, "node"))
        return deregister_from_node(cli, flag_text(cli, "node"), flag_text(cli, "id"), err);
    if (is_empty(flag_text(cli, "id")) == (cli->operand_count == 0))
        return misuse(cli, err, "give either --id ID, or the files that defined the services");
    if (cli->operand_count == 0)
        return deregister_by_id(cli, flag_text(cli, "id"), err);

    bool ok = load_files(cli, "--id", &config, err) && deregister_config(cli, &config, err);
    config_fini(&config);
    return ok;
}

const struct command register_commands[] = {
    {
        .name = "services register",
        .operands = "[FILE...]",
        .max_operands = ANY_NUMBER,
        .summary = "Add or replace services, from files or flags",
        .details =
            "Files are Consul's service definitions, in JSON or HCL, and may hold health "
            "checks. A folder stands for its .json and .hcl files, and - for standard input.",
        .example = "peerstream services register --name web --address 192.0.2.5 --port 80\n"
                   "peerstream services register web.hcl db.json",
        .flags = { register_flags, api_flags },
        .run = run_register,
    },
    {
        .name = "services deregister",
        .operands = "[FILE...]",
        .max_operands = ANY_NUMBER,
        .summary = "Remove an instance and its checks",
        .details = "Given files, it removes every service and check that they define, and warns of "
                   "any that is not registered.",
        .example = "peerstream services deregister --id web\n"
                   "peerstream services deregister web.hcl\n"
                   "peerstream services deregister --node east-2",
        .flags = { deregister_flags, api_flags },
        .run = run_deregister,
    },
    { 0 },
};
