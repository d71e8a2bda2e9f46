/* The named things that a restore bears on, such as peerings and tokens, as the snapshot has them
 * and as they are now. */
#pragma once

#include <jansson.h>

#include "backup/rules.h"
#include "base/id.h"
#include "base/map.h"

/* Set `db` and zero the rest. */
struct survey {
    const struct db *db;
    struct arena arena;
    struct map things;  /* By "TABLE/NAME". */
    struct map present; /* The messages of their tables, by key. */
    struct map skipped; /* Those skipped, by the keys of their records. */

    void **sorted;
    size_t judged, revived;
    struct digest of_revived;
    json_t *lists; /* By heading: [{"Name", "Effect", "Reason"}] */
};

/* Notes a record of a rule that names things. A saved one fails if it cannot be read. */
MUST_USE bool survey_note(struct survey *survey, const struct restore_rule *rule, const char *key,
                          struct bytes value, bool is_saved, struct error *err);
/* Once all are noted. Fails if there is no such thing. */
MUST_USE bool survey_skip(struct survey *survey, const struct restore_rule *rule, const char *name,
                          struct error *err);
/* Then this, until it returns false. */
bool survey_judge_next(struct survey *survey);

/* Whether the record is, or belongs to, a thing that is skipped. */
bool survey_skips(const struct survey *survey, const struct restore_rule *rule, const char *key);
void survey_fini(struct survey *survey);
