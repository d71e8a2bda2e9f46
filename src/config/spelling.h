/* Tells a slip of the fingers from a word that is meant for another program. */
#pragma once

#include "base/base.h"

/* Whether one letter was dropped, added, changed, or swapped with the next. Letter case,
 * underscores and hyphens do not count, and a short `known` has too many neighbours to tell. */
bool is_misspelling(const char *written, const char *known);
