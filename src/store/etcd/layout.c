#include "store/etcd/layout.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

struct part_name part_name(const char *folder, struct part part)
{
    struct part_name name;

    snprintf(name.text, sizeof(name.text), "%s%020" PRIu64 "/%020" PRId64 "/%010" PRIu32 "%s",
             folder, part.index, part.fence, part.number, part.last ? ".last" : "");
    return name;
}

bool part_parse(const char *folder, const char *name, struct part *part)
{
    char *rest;

    if (!text_has_prefix(name, folder))
        return false;
    part->index = strtoull(name + strlen(folder), &rest, 10);
    part->fence = strtoll(rest + (*rest == '/'), &rest, 10);
    part->number = (uint32_t)strtoul(rest + (*rest == '/'), &rest, 10);
    part->last = *rest != '\0';
    return streq(part_name(folder, *part).text, name);
}
