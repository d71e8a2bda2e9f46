/* Where the db keeps its records: the one interface of SQLite and etcd. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Of the records and their layout in either store. A store in a later one is refused. */
#define STORE_FORMAT 1

/* The index of a store that nothing was committed to. */
#define STORE_FIRST_INDEX 1

enum action_kind {
    ACTION_CREATE,
    ACTION_UPDATE,
    ACTION_REMOVE, /* Has no value. */
};

struct action {
    enum action_kind kind;
    const char *key;
    struct bytes value;
    uint64_t create_index, modify_index;
};

/* Actions on distinct keys, which become durable together or not at all. A large commit has steps:
 * runs of actions with the same `modify_index`, which rises. Each may be applied by itself. */
struct commit {
    uint64_t index; /* The store's, afterwards. */
    bool whole;     /* It creates every record that there is, so any other is gone. */
    bool continues; /* It is a step, or a part of a local store's load, and not the last. */
    const struct action *actions;
    size_t action_count;
    /* A shared store passes these on, so that a follower can recognise the writes it asked for. */
    const uint64_t *tags;
    size_t tag_count;
};

struct held_records;

struct store_listener {
    /* What the store holds, whole, and after that each commit of another member. Borrowed for the
     * call. False means that it cannot be read, and nothing was applied. */
    bool (*received)(void *arg, const struct commit *commit, struct error *err);
    /* The commit in flight has ended. After ERR_UNAVAILABLE it may yet turn up as received. */
    void (*committed)(void *arg, const struct error *err);
    /* Holds all that was received and committed. False while some is still being applied. */
    bool (*recall)(void *arg, struct held_records *all);
    /* A local store has found this record damaged. True means that it is to be dropped. */
    bool (*damaged)(void *arg, const char *key);
};

/* The first member of each kind of store. */
struct store {
    const struct store_ops *ops;
};

struct store_ops {
    /* Other members write to it too, so it loads in the background, and is written only while this
     * one leads. */
    bool shared;
    bool (*open)(struct store *store, const struct store_listener *listener, void *arg,
                 struct error *err);
    /* One at a time, and borrowed until `committed`, which comes from the loop. A shared store also
     * takes one with no actions and its present index, and then only confirms that we still lead.
     */
    void (*commit)(struct store *store, const struct commit *commit);
    /* Ends the commit in flight before it returns. The listener hears nothing after that. */
    void (*close)(struct store *store);
    /* After `close`, or if it was never opened, or could not be. */
    void (*free)(struct store *store);
};
