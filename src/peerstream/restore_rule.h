#pragma once

#include "store/restore_rule.h"

extern const struct restore_rule peering_restore_rule;
