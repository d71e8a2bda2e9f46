/* An instance is put after its node and its checks, and removed before them, so that it never reads
 * as healthy for lack of a check. Exports and peerings change in between. */
#include "catalog/restore_rules.h"

const struct restore_rule node_restore_rule = { .table = "node", .layer = -2 };
const struct restore_rule check_restore_rule = { .table = "check", .layer = -1 };
const struct restore_rule instance_restore_rule = { .table = "instance", .layer = 1 };
const struct restore_rule import_restore_rule = {
    .table = "import",
    .layer = 1,
    .belongs_to = "peering",
};
