/* A peering's settings. One table serves the API, the flags, files and `plan`, so a new setting is
 * a field of the record and a row in settings.c. */
#pragma once

#include "base/json.h"
#include "peering_records.pb-c.h"

enum setting_kind {
    SETTING_SWITCH,
    SETTING_TEXT,
    SETTING_LIST,
    SETTING_PATTERNS, /* A list, of which [] is typed "none" and ["*"] "all". */
    SETTING_DURATION, /* Or "never". */
    SETTING_PEM,      /* Typed as a file's name, and shown only as "Has" KEY. */
};

struct peering_setting {
    const char *key;          /* In the API. */
    const char *flag, *value; /* On the command line; files have the flag with underscores. */
    const char *label, *help; /* For `peering read`, and for --help. */
    enum setting_kind kind;
    bool restarts_stream;

    /* For settings.c. A switch has the offset of its field, and the others the two functions. */
    size_t offset;
    bool (*read)(struct arena *arena, const json_t *request, const char *key,
                 Stored__Settings *settings, struct error *err);
    json_t *(*show)(const Stored__Settings *settings);
};

#define SETTING_COUNT 9
extern const struct peering_setting peering_settings[SETTING_COUNT];

/* Fails if `request` has a key that is neither Meta, a setting, nor one of `others`, which ends
 * with NULL and may be NULL. */
MUST_USE bool settings_check_keys(const json_t *request, const char *const *others,
                                  struct error *err);
/* Changes the settings, Meta and MetaChanges that `request` names. The results borrow from it and
 * `arena`. */
MUST_USE bool settings_apply(struct arena *arena, const json_t *request, bool is_new,
                             Stored__Peering *peering, struct error *err);
json_t *settings_json(const Stored__Settings *settings);
json_t *meta_json(Wire__Pair *const *pairs, size_t count);
bool setting_differs(const struct peering_setting *setting, const Stored__Settings *a,
                     const Stored__Settings *b);
/* Appends those that are not the default, as ", --flag VALUE". */
void settings_describe(struct buffer *out, const Stored__Settings *settings);

/* Whether --import lets this service in. */
bool settings_admit(const Stored__Settings *settings, const char *service);
/* Whether they differ in what a stream was opened, or has been sent, under. */
bool settings_need_new_stream(const Stored__Settings *a, const Stored__Settings *b);

bool strings_equal(char *const *a, size_t a_count, char *const *b, size_t b_count);

/* Consul sends NAME-sidecar-proxy with each NAME, and never lists it. Returns NAME, for the caller
 * to free, or NULL if `service` is no such companion. */
char *sidecar_owner(const char *service);
