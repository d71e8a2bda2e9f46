#include "cli/control.h"

const struct flag control_flags[] = {
    { "control-addr", "HOST:PORT",
      "The gateway's --control address, or several members'; https:// for TLS", .kind = FLAG_LIST,
      .required = true, .variable = "PEERSTREAM_CONTROL_ADDR" },
    { "token-file", "FILE", "Holds the API token", .variable = "PEERSTREAM_TOKEN_FILE" },
    { "ca-file", "FILE", "Use TLS, and trust these roots", .variable = "PEERSTREAM_CA_FILE" },
    { 0 },
};

struct control *control_open(struct invocation *cli, struct error *err)
{
    struct control_options options = { .ca_file = flag_text(cli, "ca-file") };

    options.addresses = flag_list(cli, "control-addr", &options.address_count);
    if (options.address_count == 0) {
        misuse(cli, err, "--control-addr needs the gateway's --control address");
        return NULL;
    }
    return cli_token(cli, &options.token, err) ? control_new(&options, err) : NULL;
}
