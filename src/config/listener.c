/* listener { listen = "127.0.0.1:5432"  service = "pg"  peer = ["hq", "dr"]  port = "sql" } */
#include "tunnel/front/listener.h"
#include "config/fields.h"

/* As on the command line, one value may name several. */
static void add_peers(struct arena *arena, Stored__Listener *listener, const char *names)
{
    for (char *rest = arena_strdup(arena, names); rest != NULL;) {
        char *name = strsep(&rest, ", ");

        if (is_empty(name))
            continue;
        listener->peers = arena_grow(arena, listener->peers, listener->n_peers, sizeof(char *));
        listener->peers[listener->n_peers++] = name;
    }
}

static bool read_peers(struct reader *reader, const json_t *object, const char *key,
                       Stored__Listener *listener)
{
    char **values;
    size_t count = 0;

    if (!read_strings(reader, object, key, &values, &count))
        return false;
    for (size_t i = 0; i < count; i++)
        add_peers(reader->arena, listener, values[i]);
    return true;
}

static bool read_port_name(struct reader *reader, const json_t *object, char **name)
{
    if (json_is_number(json_field(object, "Port")))
        return reader_refuse(reader, object, "Port",
                             "a listener's port is the name of one of the service's ports; the "
                             "number to listen on goes in \"listen\"");
    return read_name(reader, object, "Port", NULL, name);
}

bool listener_definition_read(struct reader *reader, const json_t *object,
                              Stored__Listener **result)
{
    /* From "Node" on they are skipped, so that what was listed can be written back. */
    static const char *const keys[] = { "Listen", "Service", "Peer",      "Peers",   "Port",
                                        "Node",   "Origin",  "Listening", "Problem", NULL };
    Stored__Listener *listener = *result = ARENA_NEW(reader->arena, Stored__Listener);

    stored__listener__init(listener);
    if (!read_only_keys(reader, object, keys) ||
        !read_name(reader, object, "Listen", NULL, &listener->listen) ||
        !read_name(reader, object, "Service", NULL, &listener->service) ||
        !read_peers(reader, object, "Peer", listener) ||
        !read_peers(reader, object, "Peers", listener) ||
        !read_port_name(reader, object, &listener->port))
        return false;
    reader->object = object;
    reader->key = NULL;
    return listener_check(listener, reader->arena, reader->err);
}
