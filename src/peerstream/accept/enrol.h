/* ExchangeSecret with an enrolment's token. */
#pragma once

#include "peerstream/accept/caller.h"

/* It says so, or has an enrolment's token and is too old to. */
bool wants_to_enrol(const struct caller *caller);
/* Takes the caller, whose call is still there, and answers it now or later. */
void enrol_caller(struct caller *caller);
