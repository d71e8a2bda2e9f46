/* What the other end of a connection sends after HTTP/2's preface. The first byte picks our role,
 * and the first byte of each message picks what the call's user does about it. */
#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/loop.h"
#include "fuzz.h"
#include "grpc/connection.h"

#define MAX_SIZE (64 * KIB) /* What a socket takes without a reader. */

static bool has_ended;
static int open_calls;

static void on_message(void *call, struct bytes message)
{
    uint8_t action = message.len > 0 ? message.data[0] : 0;

    if (action & 1)
        grpc_call_trust(call, KIB);
    if (action & 2)
        grpc_call_send(call, message, NULL);
    if (action & 4)
        grpc_call_forget_headers(call);
    if (action & 8)
        grpc_call_pause(call);
    if (action & 16)
        grpc_call_finish(call, &(struct grpc_status){ .code = GRPC_ABORTED, .message = "enough" });
    else if (action & 32)
        grpc_call_cancel(call);
    open_calls -= (action & (16 | 32)) != 0;
}

static void on_closed(void *call UNUSED, const struct grpc_status *status UNUSED)
{
    open_calls--;
}

static void adopt(struct grpc_connection *connection UNUSED, struct grpc_call *call)
{
    static const struct grpc_handler handler = { .message = on_message, .closed = on_closed };

    grpc_call_attach(call, &handler, call);
    open_calls++;
}

static void start_call(struct grpc_connection *connection)
{
    struct grpc_call *call = call_new(connection);
    struct fields headers = { 0 };

    adopt(connection, call);
    call->max_message = KIB;
    call->sent_headers = true;
    fields_add_text(&headers, ":method", "POST");
    h2_stream_request(&call->stream, &headers);
    fields_fini(&headers);
}

static void on_opened(struct grpc_connection *connection)
{
    connection_start_http2(connection);
    for (int i = 0; !connection->owner->is_server && i < 2; i++)
        start_call(connection);
}

static void on_ended(struct grpc_connection *connection UNUSED)
{
    has_ended = true;
}

static void ignore(struct grpc_connection *connection UNUSED)
{
}

static void tell(int fd, const void *data, size_t len)
{
    send(fd, data, len, MSG_NOSIGNAL);
    for (int i = 0; i < 3; i++)
        event_base_loop(loop_base(), EVLOOP_NONBLOCK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char empty_settings[] = { 0, 0, 0, NGHTTP2_SETTINGS, 0, 0, 0, 0, 0 };
    struct grpc_connection connection = { 0 };
    int ends[2];

    if (size == 0 || size > MAX_SIZE ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0)
        return 0;

    const struct grpc_owner owner = { data[0] & 1, on_opened, ignore, on_ended, adopt, ignore };
    has_ended = false;
    connection_init(&connection, &owner, "test");
    h2_attach(&connection.h2, ends[0], NULL);
    tell(ends[1], NGHTTP2_CLIENT_MAGIC, owner.is_server ? NGHTTP2_CLIENT_MAGIC_LEN : 0);
    tell(ends[1], empty_settings, sizeof(empty_settings));
    tell(ends[1], data + 1, size / 2);
    tell(ends[1], data + 1 + size / 2, size - 1 - size / 2);
    if (!has_ended)
        connection_end_now(&connection, "the input is over");
    close(ends[1]);
    if (open_calls != 0 || connection.h2.streams != NULL)
        abort();
    return 0;
}
