#include "store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "store/sqlite/store.h"

#define LONGEST_NAME ((size_t)255)

struct data_folder {
    int fd; /* Holds the lock. */
    char *path, *records_path, *member_path, *node_path, *former_node_path, *datacenter_path;
    char *former_node;
};

/* A crash must not lose the folder after something in it was acknowledged. */
static void sync_parent(const char *path)
{
    char *parent = xasprintf("%s/..", path);
    int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
    free(parent);
}

static bool make_folders(const char *path, struct error *err)
{
    bool ok = true;

    for (size_t len = 1; ok && len <= strlen(path); len++) {
        if (path[len] != '/' && path[len] != '\0')
            continue;
        char *step = xstrndup(path, len);
        if (mkdir(step, 0700) == 0)
            sync_parent(step);
        else if (errno != EEXIST)
            ok = failure(err, ERR_INVALID,
                         "cannot create the data folder %s: %s; choose another with --data-dir",
                         path, strerror(errno));
        free(step);
    }
    return ok;
}

static bool claim_folder(int fd, const char *path, struct error *err)
{
    struct stat status;

    if (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return failure(err, ERR_INTERNAL, "cannot lock the data folder %s: %s", path,
                           strerror(errno));
        return failure(err, ERR_CONFLICT,
                       "the data folder %s is in use by another process; stop that one, or choose "
                       "another folder with --data-dir",
                       path);
    }
    if (fstat(fd, &status) != 0 || ((status.st_mode & 077) != 0 && fchmod(fd, 0700) != 0))
        return failure(err, ERR_DENIED,
                       "cannot make the data folder %s private: %s; it holds keys, so give this "
                       "user a folder of its own",
                       path, strerror(errno));
    return true;
}

struct data_folder *data_folder_open(const char *path, struct error *err)
{
    if (!make_folders(path, err))
        return NULL;

    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        error_set(err, ERR_INVALID,
                  "cannot open the data folder %s: %s; choose another with --data-dir", path,
                  strerror(errno));
        return NULL;
    }
    if (!claim_folder(fd, path, err)) {
        close(fd);
        return NULL;
    }
    struct data_folder *folder = NEW(struct data_folder);
    *folder = (struct data_folder){
        .fd = fd,
        .path = xstrdup(path),
        .records_path = xasprintf("%s/records.db", path),
        .member_path = xasprintf("%s/member", path),
        .node_path = xasprintf("%s/node", path),
        .former_node_path = xasprintf("%s/former-node", path),
        .datacenter_path = xasprintf("%s/datacenter", path),
    };
    return folder;
}

void data_folder_close(struct data_folder *folder)
{
    if (folder == NULL)
        return;
    close(folder->fd);
    free(folder->path);
    free(folder->records_path);
    free(folder->member_path);
    free(folder->node_path);
    free(folder->former_node_path);
    free(folder->former_node);
    free(folder->datacenter_path);
    free(folder);
}

const char *data_folder_records_path(const struct data_folder *folder)
{
    return folder->records_path;
}

const char *data_folder_member_path(const struct data_folder *folder)
{
    return folder->member_path;
}

struct store *data_folder_store(const struct data_folder *folder, struct error *err)
{
    if (access(folder->member_path, F_OK) != 0)
        return sqlite_store_new(folder->records_path);
    error_set(err, ERR_CONFLICT,
              "the data folder %s belongs to a member of a cluster, whose records are in etcd; go "
              "through a running member, or use an empty folder",
              folder->path);
    return NULL;
}

/* Leaves *name NULL at first start. */
static bool read_name(const char *path, char **name, struct error *err)
{
    struct buffer text = { 0 };
    bool ok = file_read(path, 2 * LONGEST_NAME, &text, err);
    struct bytes line = text_trim(buffer_bytes(&text));

    if (ok && (line.len == 0 || !text_is_valid(line)))
        ok = failure(err, ERR_INVALID, "%s is damaged; write the name into it again", path);
    if (ok)
        *name = xstrndup((const char *)line.data, line.len);
    buffer_fini(&text);
    return ok || err->kind == ERR_NOT_FOUND;
}

static bool write_name(const char *path, const char *name, struct error *err)
{
    char *line = xasprintf("%s\n", name);
    bool ok = file_replace(path, bytes_of_string(line), 0600, err);

    free(line);
    return ok;
}

static bool check_node(const char *node, struct error *err)
{
    if (is_empty(node) || strlen(node) > LONGEST_NAME || !text_is_valid(bytes_of_string(node)))
        return failure(err, ERR_INVALID,
                       "a node's name is 1 to %zu bytes of text; give one with --node",
                       LONGEST_NAME);
    return true;
}

/* If a former name is not forgotten yet, nothing has moved from it, so it stays the one. */
static bool note_renaming(struct data_folder *folder, const char *from, const char *to,
                          struct error *err)
{
    log_info("this node was %s and is now %s", from, to);
    if (folder->former_node != NULL)
        return true;
    folder->former_node = xstrdup(from);
    return write_name(folder->former_node_path, from, err);
}

char *data_folder_node(struct data_folder *folder, const char *wanted, struct error *err)
{
    char host[LONGEST_NAME + 1] = "";
    char *remembered = NULL;

    replace_string(&folder->former_node, NULL);
    if (!read_name(folder->former_node_path, &folder->former_node, err) ||
        !read_name(folder->node_path, &remembered, err))
        return NULL;
    if (wanted == NULL && remembered == NULL && gethostname(host, sizeof(host) - 1) != 0)
        host[0] = '\0';

    const char *usual = remembered ? remembered : host, *node = wanted ? wanted : usual;
    bool is_same = remembered != NULL && streq(node, remembered);
    bool ok = is_same || (check_node(node, err) &&
                          (remembered == NULL || note_renaming(folder, remembered, node, err)) &&
                          write_name(folder->node_path, node, err));
    char *result = ok ? xstrdup(node) : NULL;

    if (ok && folder->former_node != NULL && streq(folder->former_node, node))
        data_folder_forget_former_node(folder);
    free(remembered);
    return result;
}

const char *data_folder_former_node(const struct data_folder *folder)
{
    return folder->former_node;
}

void data_folder_forget_former_node(struct data_folder *folder)
{
    replace_string(&folder->former_node, NULL);
    unlink(folder->former_node_path);
}

char *data_folder_datacenter(const struct data_folder *folder, const char *wanted,
                             struct error *err)
{
    char *remembered = NULL;

    if (wanted != NULL)
        return text_lower(xstrdup(wanted));
    if (!read_name(folder->datacenter_path, &remembered, err))
        return NULL;
    if (remembered == NULL)
        return xstrdup("dc1");
    if (text_is_datacenter(text_lower(remembered)))
        return remembered;
    error_set(err, ERR_INVALID, "%s is damaged; give the name with --datacenter",
              folder->datacenter_path);
    free(remembered);
    return NULL;
}

bool data_folder_keep_datacenter(const struct data_folder *folder, const char *name,
                                 struct error *err)
{
    char *remembered = NULL;
    /* A damaged file is written anew. */
    bool same = read_name(folder->datacenter_path, &remembered, err) && remembered != NULL &&
                streq(remembered, name);

    if (remembered != NULL && !same)
        log_warn("this datacenter was %s and is now %s; DNS and `dc=` answer only to the new name",
                 remembered, name);
    free(remembered);
    return same || write_name(folder->datacenter_path, name, err);
}
