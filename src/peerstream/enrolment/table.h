/* The records of enrolments. */
#pragma once

#include "base/map.h"
#include "peering_records.pb-c.h"
#include "store/db.h"

#define ENROLMENT_TABLE "enrolment"
#define ENROL_AGAIN "get a new token with `enrolment create` on the accepting side"

struct enrolments {
    struct map by_name, by_id; /* Of Stored__Enrolment. */
};

NEVER_NULL struct enrolments *enrolments_new(struct db *db);
void enrolments_free(struct enrolments *enrolments);

const Stored__Enrolment *enrolment_with_id(const struct enrolments *enrolments, const char *id);
/* ERR_DENIED if it has expired or is used up. */
MUST_USE bool enrolment_check_open(const Stored__Enrolment *enrolment, struct error *err);
void enrolment_put(struct batch *batch, const Stored__Enrolment *enrolment);
