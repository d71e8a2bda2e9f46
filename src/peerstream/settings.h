/* A peering's settings, between the API's JSON and the record. */
#pragma once

#include <jansson.h>

#include "peering_records.pb-c.h"
#include "store/db.h"

/* For the lists of keys that a request may have. */
#define SETTINGS_KEYS                                                                              \
    "ClientCA", "RequireMTLS", "Dialect", "Addresses", "Import", "StaleAfter", "UseWANAddresses"

/* Changes the settings and Meta that `request` names. The results borrow from it and `arena`. */
MUST_USE bool settings_apply(struct arena *arena, const json_t *request, bool is_new,
                             Stored__Peering *peering, struct error *err);
json_t *settings_json(const Stored__Settings *settings);

/* Whether --import lets this service in. */
bool settings_admit(const Stored__Settings *settings, const char *service);
/* Whether they differ in what a stream was opened, or has been sent, under. */
bool settings_need_new_stream(const Stored__Settings *a, const Stored__Settings *b);

bool strings_equal(char *const *a, size_t a_count, char *const *b, size_t b_count);

/* Consul sends NAME-sidecar-proxy with each NAME, and never lists it. Returns NAME, for the caller
 * to free, or NULL if `service` is no such companion. */
char *sidecar_owner(const char *service);
