#pragma once

#include "net/dial.h"
