#pragma once

#include "net/lookup.h"
