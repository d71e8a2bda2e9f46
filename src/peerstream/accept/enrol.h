/* ExchangeSecret with an enrolment's token. */
#pragma once

#include "peerstream/accept/caller.h"

/* Takes the caller, whose call is still there, and answers it now or later. */
void enrol_caller(struct caller *caller);
