/* SipHash-1-3. OpenSSL has it too, but setting that up costs several times what a short key does,
 * and every lookup in every table hashes one. */
#pragma once

#include "base/bytes.h"

uint64_t siphash(const uint64_t secret[2], struct bytes data);
