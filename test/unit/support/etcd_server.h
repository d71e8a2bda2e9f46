/* Debian's etcd as a child process on loopback, with its data in a temporary folder. */
#pragma once

#include <sys/types.h>

struct etcd_server {
    char folder[64];
    char url[40], peer_url[40];
    pid_t pid;
};

/* Returns at once; clients wait for it. */
void etcd_server_start(struct etcd_server *server);
/* Kills it and deletes its data. */
void etcd_server_stop(struct etcd_server *server);

/* Deletes a folder and all that is in it. */
void remove_folder(const char *path);
