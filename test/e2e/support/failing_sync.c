/* For LD_PRELOAD: syncs fail as on a dying disk, while the file $SYNC_FAILS_IF exists. */
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd)
{
    const char *flag = getenv("SYNC_FAILS_IF");

    if (flag == NULL || access(flag, F_OK) != 0)
        return (int)syscall(SYS_fsync, fd);
    errno = EIO;
    return -1;
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}
