#include "dns/name.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <openssl/crypto.h>
#include <stdio.h>

#define MAX_LABEL 63

/* Names are read from the right, so a label is taken by lowering `count`. */
struct labels {
    const char *at[DNS_NAME_SIZE / 2];
    size_t count;
    char text[DNS_NAME_SIZE];
};

static bool split(struct bytes wire, struct labels *labels)
{
    char *out = labels->text;
    struct bytes label;
    uint8_t len;

    labels->count = 0;
    if (wire.len >= DNS_NAME_SIZE)
        return false;
    while (take_u8(&wire, &len) && len > 0) {
        if (len > MAX_LABEL || !take_bytes(&wire, len, &label))
            return false;
        labels->at[labels->count++] = out;
        /* A NUL would cut the label short, and make it match a name that it is not. */
        for (size_t i = 0; i < len; i++)
            *out++ = (char)(label.data[i] != '\0' ? tolower(label.data[i]) : 0xff);
        *out++ = '\0';
    }
    return true;
}

/* The label `back` places from the last one, or "". */
static const char *from_end(const struct labels *labels, size_t back)
{
    return back < labels->count ? labels->at[labels->count - 1 - back] : "";
}

static void join(const struct labels *labels, size_t from, size_t to, char out[DNS_NAME_SIZE])
{
    for (size_t i = from; i < to; i++)
        out = stpcpy(stpcpy(out, i > from ? "." : ""), labels->at[i]);
}

static bool take_domain(struct labels *labels, const char *domain)
{
    for (size_t len = strlen(domain); len > 0; labels->count--) {
        const char *dot = memrchr(domain, '.', len);
        const char *start = dot != NULL ? dot + 1 : domain;
        size_t width = len - (size_t)(start - domain);
        const char *label = from_end(labels, 0);

        if (labels->count == 0 || strlen(label) != width || memcmp(label, start, width) != 0)
            return false;
        len = dot != NULL ? (size_t)(dot - domain) : 0;
    }
    return true;
}

static enum dns_name_kind kind_of(const char *label)
{
    if (streq(label, "service"))
        return DNS_NAME_SERVICE;
    if (streq(label, "failover"))
        return DNS_NAME_FAILOVER;
    if (streq(label, "node"))
        return DNS_NAME_NODE;
    return streq(label, "addr") ? DNS_NAME_ADDRESS : DNS_NAME_UNKNOWN;
}

/* Whether the label is the last of what is asked for, so that a site may follow. */
static bool ends_subject(const char *label)
{
    return kind_of(label) != DNS_NAME_UNKNOWN || label[0] == '_';
}

static bool is_qualifier(const char *label)
{
    return streq(label, "dc") || streq(label, "peer") || streq(label, "ns") || streq(label, "ap");
}

static bool ends_in_qualifier(const struct labels *labels)
{
    const char *before = from_end(labels, 2);

    return is_qualifier(from_end(labels, 0)) &&
           (labels->count <= 2 || ends_subject(before) || is_qualifier(before));
}

/* Takes "SITE.dc" or "PEER.peer", or the only namespace or partition: "default.ns", "default.ap".
 */
static bool take_qualifier(struct labels *labels, struct dns_name *name)
{
    const char *qualifier = from_end(labels, 0), *value = from_end(labels, 1);

    labels->count -= MIN(labels->count, 2);
    if (streq(qualifier, "ns") || streq(qualifier, "ap"))
        return is_empty(value) || streq(value, "default");
    if (!is_empty(name->site))
        return false;
    name->site_is_peer = streq(qualifier, "peer");
    snprintf(name->site, sizeof(name->site), "%s", value);
    return true;
}

/* A site that is called "node" or "service" can be reached only with a qualifier. */
static bool take_site(struct labels *labels, struct dns_name *name)
{
    if (!ends_in_qualifier(labels) && !ends_subject(from_end(labels, 0))) {
        snprintf(name->site, sizeof(name->site), "%s", labels->at[--labels->count]);
        return true;
    }
    while (ends_in_qualifier(labels)) {
        if (!take_qualifier(labels, name))
            return false;
    }
    return true;
}

/* _NAME._TAG, as in RFC 2782, or [TAG.]NAME. In both the tag may hold dots. */
static bool read_service(const struct labels *labels, struct dns_name *name)
{
    if (labels->count >= 2 && labels->at[0][0] == '_' && labels->at[1][0] == '_') {
        char tag[DNS_NAME_SIZE];

        join(labels, 1, labels->count, tag);
        snprintf(name->subject, sizeof(name->subject), "%s", labels->at[0] + 1);
        snprintf(name->tag, sizeof(name->tag), "%s", streq(tag, "_tcp") ? "" : tag + 1);
    } else {
        snprintf(name->subject, sizeof(name->subject), "%s", from_end(labels, 0));
        join(labels, 0, labels->count - 1, name->tag);
    }
    return name->subject[0] != '\0';
}

static bool read_address(const struct labels *labels, struct dns_name *name)
{
    uint8_t ip[sizeof(struct in6_addr)];
    size_t len = strlen(labels->at[0]);

    if (labels->count != 1 || (len != 8 && len != 32) ||
        strspn(labels->at[0], "0123456789abcdef") != len)
        return false;
    return OPENSSL_hexstr2buf_ex(ip, sizeof(ip), &len, labels->at[0], '\0') == 1 &&
           inet_ntop(len == 4 ? AF_INET : AF_INET6, ip, name->subject, sizeof(name->subject));
}

static enum dns_name_kind classify(struct labels *labels, struct dns_name *name)
{
    enum dns_name_kind kind = DNS_NAME_SERVICE;

    if (labels->count == 0)
        return DNS_NAME_APEX;
    if (!take_site(labels, name))
        return DNS_NAME_UNKNOWN;
    /* In the RFC 2782 form, "service" may be left out. */
    if (labels->count > 0 && from_end(labels, 0)[0] != '_')
        kind = kind_of(labels->at[--labels->count]);
    if (kind == DNS_NAME_UNKNOWN)
        return kind;
    /* NXDOMAIN for these would tell a resolver that nothing is below them (RFC 8020). */
    if (labels->count == 0 ||
        (kind != DNS_NAME_NODE && labels->count == 1 && labels->at[0][0] == '_'))
        return DNS_NAME_INTERIOR;
    if (kind == DNS_NAME_NODE) {
        join(labels, 0, labels->count, name->subject);
        return kind;
    }
    if (kind == DNS_NAME_FAILOVER && (name->site[0] != '\0' || name->site_is_peer))
        return DNS_NAME_UNKNOWN;
    bool valid = (kind == DNS_NAME_ADDRESS ? read_address : read_service)(labels, name);
    return valid ? kind : DNS_NAME_UNKNOWN;
}

void dns_name_parse(struct bytes wire, const char *domain, struct dns_name *name)
{
    struct labels labels;

    *name = (struct dns_name){ .kind = DNS_NAME_FOREIGN };
    if (split(wire, &labels) && take_domain(&labels, domain))
        name->kind = classify(&labels, name);
}

bool dns_is_host_name(const char *text)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                  "0123456789-_.";
    size_t len = strspn(text, allowed);

    return text[len] == '\0' && len < DNS_NAME_SIZE && text[0] != '.';
}

bool dns_address_label(const char *ip, char label[33])
{
    uint8_t raw[sizeof(struct in6_addr)];
    size_t len = inet_pton(AF_INET, ip, raw) == 1 ? 4 : inet_pton(AF_INET6, ip, raw) == 1 ? 16 : 0;

    for (size_t i = 0; i < len; i++)
        snprintf(label + 2 * i, 3, "%02x", raw[i]);
    return len > 0;
}
