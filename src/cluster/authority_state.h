/* What authority.c and authority_writes.c share. */
#pragma once

#include "authority.pb-c.h"
#include "base/arena.h"
#include "cluster/authority.h"
#include "net/backoff.h"
#include "tls/identity.h"

#define AUTHORITY_TABLE "authority"

/* What follows from one version of the record. */
struct authority_view {
    struct arena arena;
    const Authority__Record *record;
    char *roots[2]; /* The signing one first. */
    size_t root_count;
    struct tls_roots *trusted;
    struct tls_issuer issuer; /* With no names. */
    const char *member_prefix;
    struct tls_reminder *reminder; /* Of the signing root; NULL with --tls-cert. */
};

struct authority {
    struct db *db;
    void (*changed)(void *arg);
    void *arg;
    struct arena texts;
    struct authority_options options;

    const Authority__Record *stored; /* NULL until a leader has made it. */
    bool stored_changed;
    struct authority_view view;
    struct tls_identity *identity, *member_identity;
    struct tls_roots *operator_roots; /* NULL without --tls-cert. */
    char *member_id;

    struct timer *next_write;
    struct backoff backoff;
    bool leads, writing;
    char *acknowledged_root; /* The next root, once every peer has it. */
};

/* Makes the record, or moves a rotation on, if this member leads. */
void authority_write_if_due(void *arg);
