#include "store/etcd/txn.h"

#include <assert.h>

void txn_init(struct txn *txn, struct etcd *etcd)
{
    *txn = (struct txn){ .etcd = etcd, .request = ETCD__TXN__INIT };
    txn->request.conditions = txn->conditions;
    txn->request.then = txn->then;
    txn->request.otherwise = &txn->otherwise;
}

static Etcd__Condition *add_condition(struct txn *txn, const char *name)
{
    Etcd__Condition *condition = ARENA_NEW(&txn->arena, Etcd__Condition);

    assert(txn->request.n_conditions < TXN_MOST_STEPS);
    etcd__condition__init(condition);
    condition->key = etcd_key(txn->etcd, &txn->arena, name);
    txn->conditions[txn->request.n_conditions++] = condition;
    return condition;
}

void txn_if_created_at(struct txn *txn, const char *name, int64_t revision)
{
    Etcd__Condition *condition = add_condition(txn, name);

    condition->target = ETCD__CONDITION__TARGET__TARGET_CREATED;
    condition->revision_case = ETCD__CONDITION__REVISION_CREATED;
    condition->created = revision;
}

void txn_if_modified_at(struct txn *txn, const char *name, int64_t revision)
{
    Etcd__Condition *condition = add_condition(txn, name);

    condition->target = ETCD__CONDITION__TARGET__TARGET_MODIFIED;
    condition->revision_case = ETCD__CONDITION__REVISION_MODIFIED;
    condition->modified = revision;
}

static Etcd__Operation *new_operation(struct txn *txn)
{
    Etcd__Operation *operation = ARENA_NEW(&txn->arena, Etcd__Operation);

    etcd__operation__init(operation);
    return operation;
}

static Etcd__Operation *add_operation(struct txn *txn)
{
    assert(txn->request.n_then < TXN_MOST_STEPS);
    return txn->then[txn->request.n_then++] = new_operation(txn);
}

void txn_put(struct txn *txn, const char *name, struct bytes value, int64_t lease)
{
    Etcd__Put *put = ARENA_NEW(&txn->arena, Etcd__Put);

    etcd__put__init(put);
    put->key = etcd_key(txn->etcd, &txn->arena, name);
    put->value = pb_binary(bytes_of(arena_copy(&txn->arena, value.data, value.len), value.len));
    put->lease = lease;
    add_operation(txn)->put = put;
}

void txn_delete(struct txn *txn, const char *name, const char *end)
{
    Etcd__Delete *remove = ARENA_NEW(&txn->arena, Etcd__Delete);

    etcd__delete__init(remove);
    remove->key = etcd_key(txn->etcd, &txn->arena, name);
    if (end != NULL)
        remove->end = etcd_key(txn->etcd, &txn->arena, end);
    add_operation(txn)->remove = remove;
}

void txn_else_look_for(struct txn *txn, const char *name)
{
    Etcd__Range *range = ARENA_NEW(&txn->arena, Etcd__Range);

    etcd__range__init(range);
    range->key = etcd_key(txn->etcd, &txn->arena, name);
    range->keys_only = true;
    txn->otherwise = new_operation(txn);
    txn->otherwise->range = range;
    txn->request.n_otherwise = 1;
}

bool txn_found(const Etcd__TxnReply *reply)
{
    return !reply->succeeded && reply->n_outcomes == 1 && reply->outcomes[0]->range != NULL &&
           reply->outcomes[0]->range->n_items > 0;
}

void txn_send(struct txn *txn, struct etcd_call **slot, etcd_reply_fn *done, void *arg)
{
    etcd_send(txn->etcd, slot, ETCD_TXN, &txn->request, done, arg);
    arena_fini(&txn->arena);
}
