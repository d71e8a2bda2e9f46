/* How a flow is asked for, answered and reset in HTTP/2. */
#pragma once

#include "h2/fields.h"
#include "tunnel.pb-c.h"
#include "tunnel/core.h"

struct arena;

#define MAX_FLOW_HEADER_BYTES (16 * KIB)

void wire_write_request(struct fields *fields, const Tunnel__Request *request);
/* It lives in `arena`, and its two addresses have the size of a tcp_end. */
MUST_USE Tunnel__Request *wire_read_request(const struct fields *fields, struct arena *arena,
                                            struct error *err);

/* A NULL refusal means that the flow is open. */
void wire_write_answer(struct fields *fields, const Tunnel__Refusal *refusal);
const Tunnel__Refusal *wire_read_answer(const struct fields *fields, struct arena *arena);

/* The refusal borrows the text. */
Tunnel__Refusal wire_refusal(const struct flow_failure *why, bool try_again);
void wire_read_refusal(const Tunnel__Refusal *refusal, struct flow_failure *why);

/* RST_STREAM's code is CONNECT_ERROR if a socket was reset, and otherwise carries our cause. */
uint32_t wire_reset_code(enum flow_cause cause);
MUST_USE bool wire_read_reset_code(uint32_t code, enum flow_cause *cause);
