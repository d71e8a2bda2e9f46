#pragma once

#include "base/bytes.h"
#include "store/folder.h"

/* Appends to `out` a snapshot of the records in a lone gateway's data folder that are not damaged,
 * and tells `lost` of each that is. The records are left as they are. */
MUST_USE bool salvage_folder(struct data_folder *folder, struct buffer *out,
                             void (*lost)(const char *key), struct error *err);
