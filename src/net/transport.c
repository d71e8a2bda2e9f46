#include "net/transport.h"

#include <errno.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/slices.h"
#include "base/turns.h"
#include "tls/session.h"

#define RECORD_SIZE (16 * KIB)
#define RECORD_OVERHEAD 64
#define RECORDS_PER_SEND 8
#define BYTES_PER_TURN (256 * KIB) /* Each way, for one connection. */
#define HANDSHAKE_US_PER_TURN 4000
#define READS_PER_TURN 400

static uint8_t incoming[RECORDS_PER_SEND * RECORD_SIZE], outgoing[RECORD_SIZE];
static size_t outgoing_len;

/* Records that wait to leave in one system call, while a transport is written to. */
static struct {
    uint8_t data[RECORDS_PER_SEND * (RECORD_SIZE + RECORD_OVERHEAD)];
    size_t len;
    bool is_gathering;
} sealed;

/* Those under way go first: finishing some is better than starting all and timing out. */
static struct {
    struct transport *under_way, *fresh;
    size_t fresh_count;
    struct timer *timer;
} handshakes;

/* When thousands speak or hang up at once, those past a turn's share are read in slices. */
static struct {
    uint64_t turn;
    size_t in_turn;
    struct transport *put_off;
    struct sliced_work *work; /* While any are put off. */
} reads;

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

void transport_tune(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* A backlog waits in our queue rather than the kernel's, where a heartbeat could not pass it.
     */
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, TRANSPORT_LOW_WATER);
    /* For calls that have no heartbeats: Consul hangs up on HTTP/2's own pings. */
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 120);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 20);
}

void transport_set_low_water(struct transport *transport, size_t bytes)
{
    set_option(transport->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, (int)bytes);
}

void transport_set_bulk(struct transport *transport, bool is_bulk)
{
    if (transport->tls == NULL)
        return;
    /* The size holds for the next buffer, so the present one has until the next call to go. */
    SSL_set_default_read_buffer_len(transport->tls, is_bulk ? sizeof(sealed.data) : 0);
    if (is_bulk && transport->is_bulk)
        SSL_clear_mode(transport->tls, SSL_MODE_RELEASE_BUFFERS);
    else
        SSL_set_mode(transport->tls, SSL_MODE_RELEASE_BUFFERS);
    transport->is_bulk = is_bulk;
}

/* The socket. */

static bool would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}

/* 0 if there is nothing more for now, or ever. */
static size_t socket_read(struct transport *transport, void *out, size_t size)
{
    if (transport->read_budget == 0)
        return 0;

    ssize_t got = recv(transport->fd, out, size, 0);
    if (got < 0 && !would_block())
        transport->socket_error = errno;
    transport->at_end = got == 0 || (got < 0 && !would_block());
    /* A short read has emptied the socket, and asking again would only say so. */
    transport->read_budget -=
        got == (ssize_t)size ? MIN(size, transport->read_budget) : transport->read_budget;
    return got > 0 ? (size_t)got : 0;
}

/* Returns how much is dealt with. */
static size_t socket_send(struct transport *transport, struct bytes data)
{
    ssize_t sent = send(transport->fd, data.data, data.len, MSG_NOSIGNAL);

    if (sent >= 0 || would_block())
        return sent > 0 ? (size_t)sent : 0;
    transport->socket_error = errno;
    shutdown(transport->fd, SHUT_RDWR); /* So that reading ends too. */
    return data.len;
}

static void socket_write(struct transport *transport, struct bytes data)
{
    size_t sent = transport->unsent.len == 0 ? socket_send(transport, data) : 0;

    if (sent < data.len) {
        buffer_append(&transport->unsent, data.data + sent, data.len - sent);
        event_add(&transport->write_event, NULL);
    }
}

/* OpenSSL's view of the socket. Its writes always succeed, and its reads keep to the budget. */

static int bio_read(BIO *bio, char *out, int size)
{
    struct transport *transport = BIO_get_data(bio);
    size_t got = socket_read(transport, out, (size_t)size);

    BIO_clear_retry_flags(bio);
    if (got > 0 || transport->at_end)
        return (int)got;
    BIO_set_retry_read(bio);
    return -1;
}

static void send_sealed(struct transport *transport)
{
    if (sealed.len > 0)
        socket_write(transport, bytes_of(sealed.data, sealed.len));
    sealed.len = 0;
}

static int bio_write(BIO *bio, const char *data, int len)
{
    if (sealed.is_gathering && (size_t)len <= sizeof(sealed.data) - sealed.len) {
        memcpy(sealed.data + sealed.len, data, (size_t)len);
        sealed.len += (size_t)len;
    } else {
        send_sealed(BIO_get_data(bio));
        socket_write(BIO_get_data(bio), bytes_of(data, (size_t)len));
    }
    return len;
}

static long bio_control(BIO *bio UNUSED, int command, long number UNUSED, void *pointer UNUSED)
{
    return command == BIO_CTRL_FLUSH;
}

static void attach_tls(struct transport *transport)
{
    static BIO_METHOD *method;

    if (method == NULL) {
        method = allocated(BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "transport"));
        BIO_meth_set_read(method, bio_read);
        BIO_meth_set_write(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }

    BIO *bio = allocated(BIO_new(method));
    BIO_set_data(bio, transport);
    BIO_set_init(bio, true);
    SSL_set_bio(transport->tls, bio, bio);
    SSL_set_read_ahead(transport->tls, true);
}

static bool explain_end(struct transport *transport, struct error *err)
{
    if (transport->tls != NULL && (ERR_peek_error() != 0 || !transport->is_open))
        tls_session_explain(transport->tls, ERR_peek_error(), err);
    else if (transport->socket_error != 0)
        error_set(err, ERR_UNAVAILABLE, "the connection broke: %s",
                  strerror(transport->socket_error));
    else
        error_set(err, ERR_UNAVAILABLE, "the other end closed the connection");
    return false;
}

/* Waiting for a turn. */

static void join_queue(struct transport *transport, struct transport **queue)
{
    event_del(&transport->read_event);
    DL_APPEND(*queue, transport);
    handshakes.fresh_count += queue == &handshakes.fresh;
    transport->queue = queue;
}

static void leave_queue(struct transport *transport)
{
    if (transport->queue == NULL)
        return;
    DL_DELETE(*transport->queue, transport);
    handshakes.fresh_count -= transport->queue == &handshakes.fresh;
    transport->queue = NULL;
    if (handshakes.fresh == NULL && handshakes.under_way == NULL) {
        timer_free(handshakes.timer);
        handshakes.timer = NULL;
    }
    if (reads.put_off == NULL) {
        sliced_work_free(reads.work);
        reads.work = NULL;
    }
}

/* Handshakes. */

static void step_handshake(struct transport *transport)
{
    struct error err;

    leave_queue(transport);
    transport->read_budget = BYTES_PER_TURN;
    ERR_clear_error();

    int result = transport->tls ? SSL_do_handshake(transport->tls) : 1;
    if (result != 1 && SSL_get_error(transport->tls, result) != SSL_ERROR_WANT_READ) {
        explain_end(transport, &err);
        transport->handler->opened(transport, &err);
        return;
    }
    event_add(&transport->read_event, NULL);
    if (result != 1)
        return;
    transport->is_open = true;
    if (transport->tls != NULL && SSL_has_pending(transport->tls))
        event_active(&transport->read_event, EV_READ, 0);
    transport->handler->opened(transport, NULL);
}

static void run_handshakes(void *arg UNUSED)
{
    int64_t end = clock_now_us() + HANDSHAKE_US_PER_TURN;
    struct transport *next = handshakes.fresh; /* One in each turn, so that none can starve. */

    timer_start(handshakes.timer, 0);
    do {
        if (next != NULL)
            step_handshake(next);
        next = handshakes.under_way ? handshakes.under_way : handshakes.fresh;
    } while (next != NULL && clock_now_us() < end);
}

static void queue_handshake(struct transport *transport, struct transport **queue)
{
    join_queue(transport, queue);
    if (handshakes.timer == NULL) {
        handshakes.timer = timer_new(run_handshakes, NULL);
        timer_start(handshakes.timer, 0);
    }
}

size_t transport_waiting_handshakes(void)
{
    return handshakes.fresh_count;
}

/* The open transport. */

static void read_now(struct transport *transport)
{
    transport->read_budget = BYTES_PER_TURN;
    transport->handler->readable(transport);
}

static bool read_one_put_off(void *arg UNUSED)
{
    struct transport *transport = reads.put_off;

    leave_queue(transport);
    event_add(&transport->read_event, NULL);
    read_now(transport);
    return true; /* After the last, this work is no more. */
}

static void put_off(struct transport *transport)
{
    join_queue(transport, &reads.put_off);
    if (reads.work == NULL)
        reads.work = sliced_work_new("reading from many peers", read_one_put_off, NULL);
    sliced_work_wake(reads.work);
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct transport *transport = arg;

    if (reads.turn != turn_histogram()->count)
        reads.in_turn = 0;
    reads.turn = turn_histogram()->count;
    if (!transport->is_open)
        queue_handshake(transport, &handshakes.under_way);
    else if (++reads.in_turn > READS_PER_TURN)
        put_off(transport);
    else
        read_now(transport);
}

static void on_writable(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct transport *transport = arg;
    struct buffer unsent = transport->unsent;

    transport->unsent = (struct buffer){ 0 };
    transport->written = 0;
    if (unsent.len > 0)
        socket_write(transport, buffer_bytes(&unsent));
    buffer_fini(&unsent);
    if (transport->is_open && !transport_is_blocked(transport))
        transport->handler->writable(transport);
}

static void assign_events(struct transport *transport)
{
    event_assign(&transport->read_event, loop_base(), transport->fd, EV_READ | EV_PERSIST,
                 on_readable, transport);
    event_assign(&transport->write_event, loop_base(), transport->fd, EV_WRITE, on_writable,
                 transport);
}

void transport_start(struct transport *transport, int fd, SSL *tls,
                     const struct transport_handler *handler)
{
    *transport = (struct transport){ .handler = handler, .fd = fd, .tls = tls };
    assign_events(transport);
    if (tls != NULL)
        attach_tls(transport);
    /* A client's hello is cheap, and a server hangs up on a connection that stays silent. */
    bool speaks_first = tls != NULL && !SSL_is_server(tls);
    queue_handshake(transport, speaks_first ? &handshakes.under_way : &handshakes.fresh);
}

void transport_move(struct transport *to, struct transport *from,
                    const struct transport_handler *handler)
{
    event_del(&from->read_event);
    event_del(&from->write_event);
    *to = *from;
    *from = (struct transport){ 0 };
    to->handler = handler;
    assign_events(to);
    if (to->tls != NULL)
        BIO_set_data(SSL_get_rbio(to->tls), to);
    event_add(&to->read_event, NULL);
    event_active(&to->read_event, EV_READ, 0);
    if (transport_is_blocked(to))
        event_add(&to->write_event, NULL);
}

void transport_close(struct transport *transport)
{
    if (transport->handler == NULL)
        return;
    if (transport->is_open && transport->tls != NULL && !transport->at_end)
        SSL_shutdown(transport->tls);
    ERR_clear_error();
    SSL_free(transport->tls);
    leave_queue(transport);
    event_del(&transport->read_event);
    event_del(&transport->write_event);
    /* Closing with unread input would reset the connection, and drop our own last words. */
    recv(transport->fd, NULL, BYTES_PER_TURN, MSG_TRUNC);
    close(transport->fd);
    buffer_fini(&transport->unsent);
    *transport = (struct transport){ 0 };
}

bool transport_read(struct transport *transport, struct bytes *data, struct error *err)
{
    *data = bytes_of(incoming, 0);
    if (transport->tls == NULL) {
        data->len = socket_read(transport, incoming, sizeof(incoming));
        return !transport->at_end || explain_end(transport, err);
    }
    if (transport->at_end)
        return explain_end(transport, err);
    if (transport->read_budget == 0 && !SSL_has_pending(transport->tls))
        return true;
    /* This tells waiting from failing. SSL_get_error() would need the error queue cleared first. */
    BIO_clear_retry_flags(SSL_get_rbio(transport->tls));
    for (size_t len; SSL_read_ex(transport->tls, incoming + data->len, RECORD_SIZE, &len);) {
        data->len += len;
        if (data->len + RECORD_SIZE > sizeof(incoming) || !SSL_has_pending(transport->tls))
            return true;
    }
    if (BIO_should_retry(SSL_get_rbio(transport->tls)))
        return true;
    transport->at_end = true;
    return data->len > 0 || explain_end(transport, err);
}

static void write_record(struct transport *transport, struct bytes record)
{
    sealed.is_gathering = true;
    if (transport->tls == NULL) {
        socket_write(transport, record);
    } else if (SSL_write(transport->tls, record.data, (int)record.len) <= 0) {
        ERR_clear_error();
        shutdown(transport->fd, SHUT_RDWR);
    }
    sealed.is_gathering = false;
    if (sealed.len >= RECORDS_PER_SEND * RECORD_SIZE)
        send_sealed(transport);
    transport->written += record.len;
}

void transport_write(struct transport *transport, struct bytes data)
{
    struct bytes part;

    while (data.len > 0 && take_bytes(&data, MIN(data.len, RECORD_SIZE - outgoing_len), &part)) {
        if (part.len == RECORD_SIZE) {
            write_record(transport, part);
            continue;
        }
        memcpy(outgoing + outgoing_len, part.data, part.len);
        outgoing_len = (outgoing_len + part.len) % RECORD_SIZE;
        if (outgoing_len == 0)
            write_record(transport, bytes_of(outgoing, RECORD_SIZE));
    }
}

void transport_flush(struct transport *transport)
{
    if (outgoing_len > 0)
        write_record(transport, bytes_of(outgoing, outgoing_len));
    outgoing_len = 0;
    send_sealed(transport);
    if (transport->written >= BYTES_PER_TURN)
        event_add(&transport->write_event, NULL);
}

void transport_end_turn(struct transport *transport)
{
    if (transport->written < BYTES_PER_TURN)
        transport->written = 0;
}

bool transport_is_blocked(const struct transport *transport)
{
    return transport->unsent.len > 0 || transport->written >= BYTES_PER_TURN;
}
