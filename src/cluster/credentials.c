#include "cluster/credentials.h"

#include "base/file.h"
#include "base/id.h"
#include "base/pb.h"
#include "store/etcd/seal.h"
#include "store/store.h"

static bool is_complete(const Stored__Credentials *credentials)
{
    return uuid_is_valid(credentials->cluster_id) && uuid_is_valid(credentials->member_id) &&
           credentials->storage != NULL &&
           credentials->storage->seal_key.len == sizeof(struct seal_key);
}

static void take_options(struct arena *arena, Stored__Storage *storage,
                         const struct etcd_options *options)
{
    if (options->endpoints != NULL)
        storage->endpoints = arena_strdup(arena, options->endpoints);
    if (options->prefix != NULL)
        storage->prefix = arena_strdup(arena, options->prefix);
    storage->no_compaction |= options->no_compaction;
}

static bool check_loaded(const Stored__Credentials *loaded, const char *path,
                         const struct cluster_options *options, struct error *err)
{
    if (loaded != NULL && loaded->format > STORE_FORMAT)
        return failure(err, ERR_CONFLICT,
                       "%s is in format %u, newer than this version's format %d; run a newer "
                       "peerstream",
                       path, (unsigned)loaded->format, STORE_FORMAT);
    if (loaded == NULL || !is_complete(loaded))
        return failure(err, ERR_INVALID,
                       "%s is damaged; remove this member, and let it join again with an empty "
                       "data folder",
                       path);
    if (options->node != NULL && !streq(options->node, loaded->node))
        return failure(err, ERR_CONFLICT,
                       "the data folder is that of the cluster member %s, whose name cannot "
                       "change; pass --node %s, or use an empty folder",
                       loaded->node, loaded->node);
    if (options->datacenter != NULL && !streq(options->datacenter, loaded->datacenter))
        return failure(err, ERR_CONFLICT,
                       "the data folder is that of a member of the datacenter %s; pass "
                       "--datacenter %s, or use an empty folder",
                       loaded->datacenter, loaded->datacenter);
    return true;
}

bool credentials_load(struct arena *arena, const char *path, const struct cluster_options *options,
                      Stored__Credentials **credentials, struct error *err)
{
    struct buffer packed = { 0 };
    bool found = file_read(path, MIB, &packed, err);
    Stored__Credentials *loaded =
        found ? pb_unpack(arena, &stored__credentials__descriptor, buffer_bytes(&packed), err)
              : NULL;

    buffer_fini(&packed);
    *credentials = NULL;
    if (!found)
        return err->kind == ERR_NOT_FOUND;
    if (!check_loaded(loaded, path, options, err))
        return false;
    take_options(arena, loaded->storage, &options->etcd);
    *credentials = loaded;
    return true;
}

/* `draft` has the IDs and the storage. */
static Stored__Credentials *complete(struct arena *arena, Stored__Credentials *draft,
                                     const struct cluster_options *options, const char *node)
{
    draft->format = STORE_FORMAT;
    draft->node = (char *)node;
    draft->datacenter = (char *)options->datacenter;

    Stored__Credentials *credentials = pb_copy(arena, draft);
    take_options(arena, credentials->storage, &options->etcd);
    return credentials;
}

Stored__Credentials *credentials_invent(struct arena *arena, const struct cluster_options *options,
                                        const char *node)
{
    Stored__Credentials draft = STORED__CREDENTIALS__INIT;
    Stored__Storage storage = STORED__STORAGE__INIT;
    char cluster_id[UUID_SIZE], member_id[UUID_SIZE];
    struct seal_key key;

    uuid_random(cluster_id);
    uuid_random(member_id);
    random_bytes(&key, sizeof(key));
    storage.prefix = arena_printf(arena, "/peerstream/%s", options->datacenter);
    storage.seal_key = pb_binary(bytes_of(&key, sizeof(key)));
    draft.cluster_id = cluster_id;
    draft.member_id = member_id;
    draft.storage = &storage;
    draft.founding = true;
    return complete(arena, &draft, options, node);
}

Stored__Credentials *credentials_of_reply(struct arena *arena, const Cluster__JoinReply *reply,
                                          const struct cluster_options *options, const char *node,
                                          struct error *err)
{
    Stored__Credentials draft = STORED__CREDENTIALS__INIT;

    draft.cluster_id = reply->cluster_id;
    draft.member_id = reply->member_id;
    draft.storage = reply->storage;
    if (is_complete(&draft))
        return complete(arena, &draft, options, node);
    error_set(err, ERR_INVALID, "its answer is incomplete; run the same version on all members");
    return NULL;
}

bool credentials_save(const Stored__Credentials *credentials, const char *path, struct error *err)
{
    struct buffer packed = { 0 };

    pb_pack(&packed, credentials);
    bool ok = file_replace(path, buffer_bytes(&packed), 0600, err);
    buffer_fini(&packed);
    return ok;
}
