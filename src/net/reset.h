/* How the other side learns that a TCP connection is closed. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

/* While this is on, close() sends a reset, and drops what is unsent. */
static inline void set_reset_on_close(int fd, bool on)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = on }, sizeof(struct linger));
}
