/* The two methods that a dialer calls. Both are grpc_method_fn, with the peerstream as `arg`. */
#pragma once

#include "grpc/server.h"

void accept_exchange(void *arg, struct grpc_call *call);
void accept_stream(void *arg, struct grpc_call *call);
