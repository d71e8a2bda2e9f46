#include "config/target.h"

struct host_span {
    const char *start, *end;
};

static struct host_span find_host(const char *target)
{
    const char *scheme_end = target + strcspn(target, ":/");
    const char *start = strncmp(scheme_end, "://", 3) == 0 ? scheme_end + 3 : target;
    const char *limit = start + strcspn(start, "/?#");
    const char *at = memrchr(start, '@', (size_t)(limit - start));

    if (at != NULL)
        start = at + 1;
    const char *bracket = *start == '[' ? memchr(start, ']', (size_t)(limit - start)) : NULL;
    return (struct host_span){ start,
                               bracket != NULL ? bracket + 1 : start + strcspn(start, ":/?#") };
}

char *target_host(struct arena *arena, const char *target)
{
    struct host_span host = find_host(target);
    int len = (int)(host.end - host.start);

    if (len >= 2 && host.start[0] == '[' && host.end[-1] == ']')
        return arena_printf(arena, "%.*s", len - 2, host.start + 1);
    return arena_printf(arena, "%.*s", len, host.start);
}

char *target_with_host(struct arena *arena, const char *target, const char *host)
{
    struct host_span old = find_host(target);
    bool is_ipv6 = strchr(host, ':') != NULL;

    return arena_printf(arena, "%.*s%s%s%s%s", (int)(old.start - target), target,
                        is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "", old.end);
}
