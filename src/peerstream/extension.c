#include "peerstream/extension.h"

#include "base/text.h"
#include "peerstream/credentials.h"
#include "peerstream/surroundings.h"

#define VERSION_WORD "1"
#define TUNNELS_WORD "tunnels"
#define OUR_PRODUCT "peerstream/"
#define FIRST_WITH_TUNNELS OUR_PRODUCT "0.2"

const struct grpc_metadata *extension_metadata(enum extension extension)
{
    static const struct grpc_metadata announcements[][2] = {
        [EXTENSION_BASIC] = { { EXTENSION_HEADER, VERSION_WORD } },
        [EXTENSION_WITH_TUNNELS] = { { EXTENSION_HEADER, VERSION_WORD ", " TUNNELS_WORD } },
    };

    return extension == EXTENSION_NONE ? NULL : announcements[extension];
}

static bool announces(const struct grpc_call *call, const char *word)
{
    const char *words = grpc_call_metadata(call, EXTENSION_HEADER);

    for (size_t len; !is_empty(words); words += len + strspn(words + len, ", ")) {
        len = strcspn(words, ", ");
        if (bytes_equal(bytes_of(words, len), bytes_of_string(word)))
            return true;
    }
    return false;
}

/* A dialer speaks first, and cannot know to whom. It is therefore told by its release, which it has
 * always sent, so that Consul and earlier releases are never shown anything new. */
static bool dialer_knows_tunnels(const struct grpc_call *call)
{
    const char *agent = grpc_call_metadata(call, "user-agent");

    return agent != NULL && text_has_prefix(agent, OUR_PRODUCT) &&
           strverscmp(agent, FIRST_WITH_TUNNELS) >= 0;
}

enum extension extension_heard(const struct peering *peering, const struct grpc_call *call)
{
    if (peering_dialect(peering) == DIALECT_DRAFT || !announces(call, VERSION_WORD))
        return EXTENSION_NONE;

    bool tunnels = peering->stored->dialing != NULL
                       ? announces(call, TUNNELS_WORD) && grpc_call_is_mutual(call)
                       : dialer_knows_tunnels(call) && credentials_are_mutual(peering);
    return tunnels && tunnels_are_offered(peering->ps) ? EXTENSION_WITH_TUNNELS : EXTENSION_BASIC;
}

const char *extension_tunnels_lack(enum extension agreed, bool mutual)
{
    if (agreed == EXTENSION_WITH_TUNNELS)
        return NULL;
    if (agreed == EXTENSION_NONE)
        return "the peer is a Consul or another program that has no tunnels";
    if (!mutual)
        return "tunnels need mutual TLS, and the link has none; pair again with a new token, or "
               "set --client-ca";
    return "the peer offers no tunnels; upgrade it, and see that its `peering read` shows mutual "
           "TLS";
}
