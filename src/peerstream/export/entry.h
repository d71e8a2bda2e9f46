/* What of an instance leaves the cluster. */
#pragma once

#include "catalog/grants.h"

enum wire_form {
    FORM_PLAIN,     /* For a peer without the extension, which must be taken for a Consul. */
    FORM_EXTENDED,  /* For a gateway. */
    FORM_TUNNELLED, /* The same, for one that may reach it. */
};

/* Appends the instance as a wire.Entry of the service `name`. It is one that may leave. */
void entry_encode(struct buffer *out, const struct instance *instance, const char *name,
                  const char *datacenter, enum wire_form form);
