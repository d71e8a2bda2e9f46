#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "floor.h"

void require(bool ok, const char *what)
{
    if (ok)
        return;
    fprintf(stderr, "floor: cannot %s (%s)\n", what, strerror(errno));
    ERR_print_errors_fp(stderr);
    exit(1);
}

static void load(SSL_CTX *context, const char *folder, bool present, bool verify)
{
    char *root = xasprintf("%s/root.pem", folder), *chain = xasprintf("%s/chain.pem", folder),
         *key = xasprintf("%s/leaf.key", folder);

    if (present) {
        require(SSL_CTX_use_certificate_chain_file(context, chain) == 1, "load the certificate");
        require(SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1, "load the key");
    }
    if (verify) {
        require(SSL_CTX_load_verify_file(context, root) == 1, "load the root");
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    }
    free(root);
    free(chain);
    free(key);
}

SSL_CTX *link_context(const struct settings *settings, bool server)
{
    SSL_CTX *context = allocated(SSL_CTX_new(server ? TLS_server_method() : TLS_client_method()));

    /* The cheapest choices, whatever the system's configuration prefers. */
    require(SSL_CTX_set1_groups_list(context, "X25519:P-256") == 1, "choose the groups");
    require(SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1, "choose the cipher");
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    load(context, settings->pki, server || settings->mutual, !server || settings->mutual);
    return context;
}

SSL *link_new(SSL_CTX *context, int poller, int fd)
{
    SSL *link = allocated(SSL_new(context));
    struct epoll_event event = { .events = EPOLLIN, .data.ptr = link };
    int on = 1;

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    require(SSL_set_fd(link, fd) == 1, "attach a socket");
    require(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) == 0, "watch a socket");
    if (SSL_is_server(link))
        SSL_set_accept_state(link);
    else
        SSL_set_connect_state(link);
    return link;
}

bool link_handshake(SSL *link)
{
    int result = SSL_do_handshake(link);

    require(result == 1 || SSL_get_error(link, result) == SSL_ERROR_WANT_READ, "shake hands");
    return result == 1;
}

void link_send(SSL *link, enum kind kind, size_t size)
{
    static uint8_t record[MAX_RECORD];

    record[0] = (uint8_t)kind;
    require(SSL_write(link, record, (int)size) == (int)size, "write");
}

int link_receive(SSL *link)
{
    static uint8_t record[MAX_RECORD];
    int len = SSL_read(link, record, sizeof(record));

    require(len > 0 || SSL_get_error(link, len) == SSL_ERROR_WANT_READ, "read");
    return len > 0 ? record[0] : 0;
}
