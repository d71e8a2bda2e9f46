/* Our roots and certificates, for connections that another library makes with OpenSSL. */
#pragma once

#include "tls/identity.h"
#include "tls/roots.h"

/* Has that library's SSL_CTX verify servers by `roots` alone, and present `identity`, which may be
 * NULL. Its ciphers and versions stay as they are. False if it refuses the certificate. */
MUST_USE bool tls_foreign_equip(void *context, const struct tls_roots *roots,
                                const struct tls_identity *identity);

/* Words the X509_V_ERR code with which that library refused a server. */
void tls_foreign_explain(long verdict, struct error *err);
