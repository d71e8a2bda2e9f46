#pragma once

#include "net/lobby.h"
