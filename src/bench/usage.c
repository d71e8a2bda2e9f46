#include "bench/usage.h"

#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"

#define SPARE_FILES 128

static bool read_resident(pid_t pid, int64_t *bytes, struct error *err)
{
    struct buffer statm = { 0 };
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/statm", (int)pid);
    bool ok = file_read(path, KIB, &statm, err);
    const char *second = ok && statm.len > 0 ? strchr((const char *)statm.data, ' ') : NULL;

    *bytes = second == NULL ? 0 : strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE);
    buffer_fini(&statm);
    return ok;
}

bool usage_read(pid_t pid, struct usage *usage, struct error *err)
{
    clockid_t clock;
    struct timespec spent;

    /* /proc counts CPU time in steps of 10 ms, and this clock in nanoseconds. */
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &spent) != 0)
        return failure(err, ERR_NOT_FOUND, "no process on this machine has the ID %d", (int)pid);
    usage->cpu_us = (int64_t)spent.tv_sec * 1000000 + spent.tv_nsec / 1000;
    return read_resident(pid, &usage->resident_bytes, err);
}

bool usage_allow_connections(size_t count, struct error *err)
{
    struct rlimit files = { 0 };

    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur >= count + SPARE_FILES)
        return true;
    return failure(err, ERR_LIMIT,
                   "%zu peers need %zu open files and the limit is %llu; raise it (ulimit -Hn) or "
                   "run fewer peers",
                   count, count + SPARE_FILES, (unsigned long long)files.rlim_max);
}
