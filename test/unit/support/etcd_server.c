#include "etcd_server.h"

#include <ftw.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/base.h"

/* Returns the socket that keeps the port from being chosen twice. */
static int choose_url(char *url, size_t size)
{
    struct sockaddr_in bound = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    socklen_t len = sizeof(bound);
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&bound, len) != 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &len) != 0)
        abort();
    snprintf(url, size, "http://127.0.0.1:%u", (unsigned)ntohs(bound.sin_port));
    return fd;
}

static void become_etcd(const struct etcd_server *server)
{
    char *members = xasprintf("default=%s", server->peer_url);

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execlp("etcd", "etcd", "--data-dir", server->folder, "--logger", "zap", "--log-level", "error",
           "--listen-client-urls", server->url, "--advertise-client-urls", server->url,
           "--listen-peer-urls", server->peer_url, "--initial-advertise-peer-urls",
           server->peer_url, "--initial-cluster", members, (char *)NULL);
    perror("cannot run etcd");
    kill(getppid(), SIGTERM);
    _exit(1);
}

void etcd_server_start(struct etcd_server *server)
{
    int first = choose_url(server->url, sizeof(server->url));

    close(choose_url(server->peer_url, sizeof(server->peer_url)));
    close(first);
    snprintf(server->folder, sizeof(server->folder), "/tmp/peerstream-etcd-XXXXXX");
    if (mkdtemp(server->folder) == NULL || (server->pid = fork()) < 0)
        abort();
    if (server->pid == 0)
        become_etcd(server);
}

void etcd_server_stop(struct etcd_server *server)
{
    kill(server->pid, SIGKILL);
    waitpid(server->pid, NULL, 0);
    remove_folder(server->folder);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                        struct FTW *position UNUSED)
{
    return remove(path);
}

void remove_folder(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
