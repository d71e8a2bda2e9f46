#pragma once

#include "store/restore_rule.h"

/* Of every kind of record that has one. Ends with NULL. */
extern const struct restore_rule *const restore_rules[];

/* NULL if the key's table has none. */
const struct restore_rule *restore_rule_of(struct bytes key);
