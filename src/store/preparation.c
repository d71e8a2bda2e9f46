#include "store/preparation.h"

#include "store/encoding.h"

#define CHANGES_AT_A_TIME 64

static void refuse(struct preparation *preparation, const struct error *err)
{
    preparation->refusal = NEW(struct error);
    *preparation->refusal = *err;
    batch_clear(preparation->batch);
    preparation->stage = STAGE_READY;
}

static void begin_packing(struct preparation *preparation)
{
    preparation->stage = preparation->packs ? STAGE_PACKING : STAGE_READY;
    preparation->next = 0;
    preparation->end = preparation->batch->changes.count;
}

static void begin_review(struct preparation *preparation)
{
    const struct reviewing *reviewing = preparation->reviewing;
    struct batch *batch = preparation->batch;
    struct error err;

    preparation->stage = STAGE_REVIEW;
    preparation->end = batch->changes.count;
    if (reviewing->reviewer != NULL && !reviewing->reviewer->begin(reviewing->arg, batch, &err))
        refuse(preparation, &err);
    else if (reviewing->reviewer == NULL || (batch->vouched_for && !batch->keeps_voids))
        begin_packing(preparation);
}

static void end_round(struct preparation *preparation)
{
    struct batch *batch = preparation->batch;

    if (!batch->continues)
        preparation->stage = STAGE_DEFERRED_ROUNDS;
    if (batch->spoilt)
        refuse(preparation, &batch->spoilt_by);
    else if (batch->continues || batch->deferred != NULL)
        batch_next_round(batch);
    else
        begin_review(preparation);
}

static void run_round(struct preparation *preparation)
{
    struct batch *batch = preparation->batch;
    struct error err;
    bool accepted = preparation->ops->prepare(preparation->arg, batch, &err);

    if (batch->postponed)
        preparation->stage = STAGE_READY;
    else if (!accepted)
        refuse(preparation, &err);
    else
        end_round(preparation);
}

static void run_deferred_round(struct preparation *preparation)
{
    batch_run_deferred(preparation->batch);
    end_round(preparation);
}

static bool review(struct preparation *preparation, const struct entry *entry, struct error *err)
{
    if (entry == NULL)
        return true;

    const struct reviewing *reviewing = preparation->reviewing;
    struct batch *batch = preparation->batch;
    const struct entry *old = entry_set_get(&batch->records->entries, entry->record.key);
    const struct reviewed_change change = {
        .table = entry->added ? entry->added->table : NULL,
        .key = entry->record.key,
        .old = old ? &old->record : NULL,
        .now = entry->is_removal ? NULL : &entry->record,
    };

    return (change.old == NULL && change.now == NULL) ||
           reviewing->reviewer->change(reviewing->arg, batch, &change, &preparation->remarks, err);
}

static void review_some(struct preparation *preparation)
{
    size_t end = MIN(preparation->next + CHANGES_AT_A_TIME, preparation->end);
    struct batch *batch = preparation->batch;
    struct error err;

    while (preparation->next < end) {
        if (!review(preparation, batch->changes.all[preparation->next++], &err)) {
            refuse(preparation, &err);
            return;
        }
    }
    arena_fini(&batch->scratch);
    if (batch->spoilt)
        refuse(preparation, &batch->spoilt_by);
    else if (preparation->next == preparation->end)
        begin_packing(preparation);
}

static void pack_some(struct preparation *preparation)
{
    size_t end = MIN(preparation->next + CHANGES_AT_A_TIME, preparation->end);
    struct entry_set *changes = &preparation->batch->changes;

    for (; preparation->next < end; preparation->next++) {
        struct entry *entry = changes->all[preparation->next];

        if (entry != NULL && !entry->is_void) {
            const struct action action = entry_action(entry);

            action_pack(&preparation->packed_actions, PROPOSAL_ACTIONS, &action);
        }
        entry_release(entry);
        changes->all[preparation->next] = NULL;
    }
    if (preparation->next == preparation->end)
        preparation->stage = STAGE_READY;
}

bool preparation_advance(struct preparation *preparation)
{
    if (preparation->stage == STAGE_ROUNDS)
        run_round(preparation);
    else if (preparation->stage == STAGE_DEFERRED_ROUNDS)
        run_deferred_round(preparation);
    else if (preparation->stage == STAGE_REVIEW)
        review_some(preparation);
    else if (preparation->stage == STAGE_PACKING)
        pack_some(preparation);
    return preparation->stage != STAGE_READY;
}

void preparation_fini(struct preparation *preparation)
{
    batch_free(preparation->batch);
    free(preparation->refusal);
    buffer_fini(&preparation->remarks);
    buffer_fini(&preparation->packed_actions);
    *preparation = (struct preparation){ 0 };
}
