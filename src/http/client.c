/* libcurl's multi interface, driven by our loop. */
#include <event2/event.h>

#include "base/loop.h"
#include "base/turns.h"
#include "http/client_internal.h"
#include "tls/foreign.h"

struct http_client {
    CURLM *multi;
    struct timer *timeout;
    struct tls_roots *roots; /* The system's are loaded at the first handshake. */
    struct tls_identity *identity;
};

static void drive(struct http_client *client, curl_socket_t fd, int readiness)
{
    const CURLMsg *message;
    int count;

    turn_note_work("an HTTP request of our own");
    curl_multi_socket_action(client->multi, fd, readiness, &count);
    while ((message = curl_multi_info_read(client->multi, &count)) != NULL) {
        char *fetch;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &fetch);
        http_fetch_transferred((void *)fetch, message->data.result);
    }
}

static void on_ready(evutil_socket_t fd, short what, void *arg)
{
    drive(arg, fd,
          (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timeout(void *arg)
{
    drive(arg, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *transfer UNUSED, curl_socket_t fd, int wanted, void *arg,
                        void *old_event)
{
    struct http_client *client = arg;
    int what = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);

    if (old_event != NULL)
        event_free(old_event);
    if (wanted == CURL_POLL_REMOVE)
        return 0;

    struct event *event =
        allocated(event_new(loop_base(), fd, (short)(what | EV_PERSIST), on_ready, client));
    event_add(event, NULL);
    curl_multi_assign(client->multi, fd, event);
    return 0;
}

static int set_timeout(CURLM *multi UNUSED, long ms, void *arg)
{
    const struct http_client *client = arg;

    if (ms < 0)
        timer_stop(client->timeout);
    else
        timer_start(client->timeout, ms);
    return 0;
}

struct http_client *http_client_new(struct tls_roots *roots, struct tls_identity *identity)
{
    struct http_client *client = NEW(struct http_client);

    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        abort(); /* Only for lack of memory. */
    *client = (struct http_client){
        .multi = allocated(curl_multi_init()),
        .timeout = timer_new(on_timeout, client),
        .roots = roots,
        .identity = identity,
    };
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, set_timeout);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
    return client;
}

void http_client_free(struct http_client *client)
{
    if (client == NULL)
        return;
    curl_multi_cleanup(client->multi);
    curl_global_cleanup();
    timer_free(client->timeout);
    tls_roots_unref(client->roots);
    tls_identity_free(client->identity);
    free(client);
}

static CURLcode equip_tls(CURL *transfer UNUSED, void *context, void *arg)
{
    struct http_client *client = arg;

    if (client->roots == NULL)
        client->roots = tls_roots_system();
    return tls_foreign_equip(context, client->roots, client->identity) ? CURLE_OK
                                                                       : CURLE_SSL_CERTPROBLEM;
}

void http_client_attach(struct http_client *client, CURL *transfer)
{
    /* libcurl would parse the system's bundle for each connection, which takes tens of
     * milliseconds. It gets a folder with nothing in it, and the roots that we have parsed once. */
    curl_easy_setopt(transfer, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(transfer, CURLOPT_CAPATH, "/dev/null");
    curl_easy_setopt(transfer, CURLOPT_SSL_CTX_FUNCTION, equip_tls);
    curl_easy_setopt(transfer, CURLOPT_SSL_CTX_DATA, client);
    curl_multi_add_handle(client->multi, transfer);
}

void http_client_detach(struct http_client *client, CURL *transfer)
{
    curl_multi_remove_handle(client->multi, transfer);
}
