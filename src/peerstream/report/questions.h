#pragma once

#include "peerstream/core.h"
#include "peerstream/report/leader_topics.h"
