#include "tunnel/proxy_header.h"

#define SIGNATURE "\r\n\r\n\0\r\nQUIT\n"
#define VERSION_2_PROXY 0x21
#define TCP_OVER_IPV4 0x11
#define TCP_OVER_IPV6 0x21
#define TLV_HEADER_SIZE 3

static void put_tagged_length(struct buffer *out, uint8_t tag, size_t len)
{
    buffer_append(out, (uint8_t[]){ tag, (uint8_t)(len >> 8), (uint8_t)len }, 3);
}

void proxy_header_write(struct buffer *out, const struct tcp_end *client,
                        const struct tcp_end *listener, const char *peer)
{
    bool is_ipv4 = tcp_end_is_ipv4(client) && tcp_end_is_ipv4(listener);
    size_t ip_len = is_ipv4 ? 4 : sizeof(client->ip);
    size_t ip_at = sizeof(client->ip) - ip_len;

    buffer_append(out, SIGNATURE, sizeof(SIGNATURE) - 1);
    buffer_append(out, &(uint8_t){ VERSION_2_PROXY }, 1);
    put_tagged_length(out, is_ipv4 ? TCP_OVER_IPV4 : TCP_OVER_IPV6,
                      2 * (ip_len + sizeof(client->port)) + TLV_HEADER_SIZE + strlen(peer));
    buffer_append(out, client->ip + ip_at, ip_len);
    buffer_append(out, listener->ip + ip_at, ip_len);
    buffer_append(out, client->port, sizeof(client->port));
    buffer_append(out, listener->port, sizeof(listener->port));
    put_tagged_length(out, PROXY_TLV_PEER, strlen(peer));
    buffer_append(out, peer, strlen(peer));
}
