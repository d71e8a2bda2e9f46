#pragma once

#include "base/base.h"

/* Whether `phrase` is part of `text`, in any letter case of any script. Both are valid UTF-8. */
bool text_mentions(const char *text, const char *phrase);
