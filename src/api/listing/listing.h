/* Catalog and health reads. A read goes through these files in order:
 *
 *   selection   what it asks for, and whether it waits (listing.c)
 *   edition     one version of the reply, for all who ask the same
 *   gathering   the rows of that version, held and sorted
 *   layout      their text, as each reader takes it (readers.c) */
#pragma once

#include "api/api.h"
#include "api/listing/layout.h"

void listing_serve(struct request *request, const struct layout *layout);
