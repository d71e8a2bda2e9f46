#pragma once

#include "store/restore_rule.h"

extern const struct restore_rule node_restore_rule, check_restore_rule, instance_restore_rule,
    import_restore_rule;
