#include "backup/survey.h"

/* Either side may be missing. */
struct named_thing {
    const struct restore_rule *rule;
    const char *name;
    const void *saved, *present;
    const char *saved_key, *present_key;
    struct bytes saved_value;
    bool is_skipped;
};

static struct named_thing *thing_named(struct survey *survey, const struct restore_rule *rule,
                                       const char *name)
{
    char *key = DB_KEY(rule->table, name);
    struct named_thing *thing = map_get(&survey->things, key);

    if (thing == NULL) {
        thing = ARENA_NEW(&survey->arena, struct named_thing);
        *thing = (struct named_thing){ .rule = rule, .name = name };
        map_put(&survey->things, key, thing);
    }
    free(key);
    return thing;
}

bool survey_note(struct survey *survey, const struct restore_rule *rule, const char *key,
                 struct bytes value, bool is_saved, struct error *err)
{
    void *message = pb_unpack_unbounded(&survey->arena, rule->type, value, err);

    if (message == NULL) /* A present one that cannot be read has nothing to compare. */
        return !is_saved || failure_in(err, "the snapshot is damaged: record %s", key);
    if (!is_saved)
        map_put(&survey->present, key, message);
    if (rule->name(message) == NULL)
        return true;

    struct named_thing *thing = thing_named(survey, rule, rule->name(message));
    *(is_saved ? &thing->saved : &thing->present) = message;
    *(is_saved ? &thing->saved_key : &thing->present_key) = arena_strdup(&survey->arena, key);
    if (is_saved)
        thing->saved_value = value;
    return true;
}

bool survey_skip(struct survey *survey, const struct restore_rule *rule, const char *name,
                 struct error *err)
{
    char *key = DB_KEY(rule->table, name);
    struct named_thing *thing = map_get(&survey->things, key);

    if (thing != NULL) {
        thing->is_skipped = true;
        map_put(&survey->skipped, thing->saved_key ? thing->saved_key : thing->present_key, thing);
        map_put(&survey->skipped, thing->present_key ? thing->present_key : thing->saved_key,
                thing);
    }
    free(key);
    return thing != NULL ||
           failure(err, ERR_INVALID, "there is no %s \"%.80s\" to skip, here or in the snapshot",
                   rule->noun, name);
}

static struct restore_verdict judge(const struct survey *survey, const struct named_thing *thing)
{
    if (thing->is_skipped)
        return (struct restore_verdict){ RESTORE_KEEPS, "it stays as it is now" };
    if (thing->saved == NULL)
        return (struct restore_verdict){ RESTORE_REMOVES, "it is not in the snapshot" };
    return thing->rule->judge(&(struct restore_case){
        .db = survey->db,
        .saved = thing->saved,
        .present = thing->present,
        .same_key = map_get(&survey->present, thing->saved_key),
    });
}

static void begin_judging(struct survey *survey)
{
    survey->sorted = map_sorted(&survey->things);
    survey->lists = json_object();
    for (const struct restore_rule *const *rule = restore_rules; *rule != NULL; rule++) {
        if ((*rule)->heading != NULL)
            json_object_set_new(survey->lists, (*rule)->heading, json_array());
    }
}

bool survey_judge_next(struct survey *survey)
{
    static const char *const effects[] = {
        [RESTORE_KEEPS] = "kept", [RESTORE_REMOVES] = "removed", [RESTORE_REVIVES] = "revived"
    };

    if (survey->sorted == NULL)
        begin_judging(survey);

    const struct named_thing *thing = survey->sorted[survey->judged];
    if (thing == NULL)
        return false;
    survey->judged++;

    struct restore_verdict verdict = judge(survey, thing);
    if (verdict.effect == RESTORE_REVIVES) {
        survey->revived++;
        survey->of_revived = digest_add(survey->of_revived, digest_of(thing->saved_value));
    }
    json_array_append_new(json_object_get(survey->lists, thing->rule->heading),
                          json_pack("{ss ss ss}", "Name", thing->name, "Effect",
                                    thing->is_skipped ? "skipped" : effects[verdict.effect],
                                    "Reason", verdict.reason));
    return true;
}

bool survey_skips(const struct survey *survey, const struct restore_rule *rule, const char *key)
{
    if (map_count(&survey->skipped) == 0 || rule == NULL)
        return false;
    if (rule->belongs_to == NULL)
        return map_get(&survey->skipped, key) != NULL;

    const char *rest = key + strlen(rule->table);
    char *owner = xasprintf("%s%.*s", rule->belongs_to,
                            *rest == '\0' ? 0 : 1 + (int)strcspn(rest + 1, "/"), rest);
    const struct named_thing *thing = map_get(&survey->things, owner);
    free(owner);
    return thing != NULL && thing->is_skipped;
}

void survey_fini(struct survey *survey)
{
    map_fini(&survey->things, NULL);
    map_fini(&survey->present, NULL);
    map_fini(&survey->skipped, NULL);
    free(survey->sorted);
    json_decref(survey->lists);
    arena_fini(&survey->arena);
    *survey = (struct survey){ 0 };
}
