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
    char *path, *records_path, *member_path, *node_path, *datacenter_path;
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
    bool ok = file_read(path, LONGEST_NAME + 1, &text, err);

    if (ok && text.len > 0 && text.data[text.len - 1] == '\n')
        text.len--;
    if (ok && (text.len == 0 || !text_is_valid(buffer_bytes(&text))))
        ok = failure(err, ERR_INVALID, "%s is damaged; write the name into it again", path);
    if (ok)
        *name = xstrndup((const char *)text.data, text.len);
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

static bool write_node(const struct data_folder *folder, const char *node, struct error *err)
{
    if (is_empty(node) || strlen(node) > LONGEST_NAME || !text_is_valid(bytes_of_string(node)))
        return failure(err, ERR_INVALID,
                       "a node's name is 1 to %zu bytes of text; give one with --node",
                       LONGEST_NAME);
    return write_name(folder->node_path, node, err);
}

char *data_folder_node(const struct data_folder *folder, const char *wanted, struct error *err)
{
    char host[LONGEST_NAME + 1] = "";
    char *remembered = NULL;

    if (!read_name(folder->node_path, &remembered, err))
        return NULL;
    if (remembered != NULL && (wanted == NULL || streq(wanted, remembered)))
        return remembered;
    if (remembered != NULL)
        log_warn("this node was %s and is now %s; what its agent registered stays on the old node, "
                 "unchecked, until it is deregistered",
                 remembered, wanted);
    free(remembered);
    if (wanted == NULL && gethostname(host, sizeof(host) - 1) != 0)
        host[0] = '\0';

    const char *node = wanted ? wanted : host;
    return write_node(folder, node, err) ? xstrdup(node) : NULL;
}

char *data_folder_datacenter(const struct data_folder *folder, const char *wanted,
                             struct error *err)
{
    char *remembered = NULL;

    if (wanted != NULL)
        return xstrdup(wanted);
    if (!read_name(folder->datacenter_path, &remembered, err))
        return NULL;
    if (remembered == NULL)
        return xstrdup("dc1");
    if (text_is_datacenter(remembered))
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
