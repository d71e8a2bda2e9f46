/* Definition files, in JSON or HCL 1, and the folders that hold them. */
#pragma once

#include <dirent.h>

#include "base/map.h"
#include "config/definitions.h"

/* A part of a file. Everything in it is borrowed from the config. */
struct config_item {
    const char *key;     /* A setting's name as written; otherwise NULL. */
    const json_t *value; /* As written: for a service or the exports, a valid API body. */
    const char *file;
    int line;
};

struct config_items {
    struct config_item *items;
    size_t count;
};

/* Zeroed means empty. Each list is in the order of reading. */
struct config {
    struct config_items services;            /* No two have one ID. */
    struct service_definition *definitions;  /* One for each of `services`. */
    struct config_items checks;              /* Those outside a service. */
    Stored__Check **check_definitions;       /* One for each of `checks`. */
    struct config_items entries;             /* Each exported-services entry. */
    Stored__Exports *exports;                /* All of those as one; NULL if there is none. */
    struct config_items listeners;           /* No two have one address. */
    Stored__Listener **listener_definitions; /* One for each of `listeners`. */
    struct config_items tasks;               /* `task { }` blocks, for their user to judge. */
    struct config_items peerings;            /* `peering { }` blocks, likewise. */
    struct config_items settings;            /* Every other key at the top level. */

    struct arena arena;
    struct document *documents;  /* The latest first. */
    struct unread_block *unread; /* Of that one. */
    const char **files;          /* That were queued. */
    size_t file_count, files_opened;
    struct map places; /* Where each ID was defined. */
};

/* Adds a file, standard input for "-", or each *.json and *.hcl in a folder in the order of their
 * names. An error begins "FILE:LINE: ". After one, the config is good only for config_fini(). */
MUST_USE bool config_load(struct config *config, const char *path, struct error *err);
/* Whether a folder stands for this entry of it; for scandir(). */
int config_is_definition_file(const struct dirent *entry);
/* As config_load(), for a file's contents. */
MUST_USE bool config_parse(struct config *config, const char *name, struct bytes text,
                           struct error *err);

/* The same two in small steps: queue paths or open one text, and take steps while it is reading. */
MUST_USE bool config_queue(struct config *config, const char *path, struct error *err);
MUST_USE bool config_open(struct config *config, const char *name, struct bytes text,
                          struct error *err);
bool config_is_reading(const struct config *config);
MUST_USE bool config_step(struct config *config, struct error *err);

/* Frees a small part, after which only config_fini() is left. False once that is quick. */
bool config_shed(struct config *config);
void config_fini(struct config *config);

/* After a reader has failed on a value of this config, puts "FILE:LINE: " before its error. Returns
 * false. */
bool config_blame(const struct config *config, const struct reader *reader);
