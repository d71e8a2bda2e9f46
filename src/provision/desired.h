/* The files of a Plan or Provision call, read in small steps. */
#pragma once

#include "config/config.h"
#include "provision/messages.h"

/* Set `request`, and zero the rest. Finish with config_fini(). */
struct desired {
    const Peerstream__V1__DesiredState *request;
    struct config config;
    bool is_read;

    size_t files_opened;
    size_t settings_before, definitions_before; /* The present file. */
};

/* Call it until it fails, or all is read. It refuses what has no place in a desired state. */
MUST_USE bool desired_step(struct desired *desired, struct error *err);

/* Puts the item's "FILE:LINE: " before the error, and returns false. */
bool plan_blame(const struct config_item *item, struct error *err);
