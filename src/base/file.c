#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_all(FILE *file, const char *path, size_t limit, struct buffer *out,
                     struct error *err)
{
    uint8_t chunk[16 * KIB];
    size_t total = 0, len;

    do {
        len = fread(chunk, 1, sizeof(chunk), file);
        total += len;
        if (total > limit)
            return failure(err, ERR_LIMIT, "%s is over the limit of %zu bytes", path, limit);
        buffer_append(out, chunk, len);
    } while (len == sizeof(chunk));
    if (ferror(file))
        return failure(err, ERR_INVALID, "cannot read %s: %s", path, strerror(errno));
    return true;
}

bool file_read(const char *path, size_t limit, struct buffer *out, struct error *err)
{
    if (streq(path, "-"))
        return read_all(stdin, "standard input", limit, out, err);

    FILE *file = fopen(path, "rbe");
    if (file == NULL)
        return failure(err, errno == ENOENT ? ERR_NOT_FOUND : ERR_INVALID, "cannot read %s: %s",
                       path, strerror(errno));
    bool ok = read_all(file, path, limit, out, err);
    fclose(file);
    return ok;
}

static bool write_all(int fd, struct bytes rest)
{
    while (rest.len > 0) {
        ssize_t written = write(fd, rest.data, rest.len);

        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0)
            rest = bytes_of(rest.data + written, rest.len - (size_t)written);
    }
    return true;
}

static bool sync_folder_of(const char *path)
{
    char *copy = xstrdup(path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = fd >= 0 && fsync(fd) == 0;

    if (fd >= 0)
        close(fd);
    free(copy);
    return ok;
}

bool file_replace(const char *path, struct bytes contents, mode_t mode, struct error *err)
{
    char *draft = xasprintf("%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    bool ok = fd >= 0 && fchmod(fd, mode) == 0 && write_all(fd, contents) && fsync(fd) == 0 &&
              rename(draft, path) == 0 && sync_folder_of(path);

    if (!ok)
        error_set(err, ERR_INTERNAL, "cannot write %s: %s", path, strerror(errno));
    if (fd >= 0) {
        close(fd);
        if (!ok)
            unlink(draft);
    }
    free(draft);
    return ok;
}
