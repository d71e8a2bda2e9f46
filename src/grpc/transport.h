#pragma once

#include "net/transport.h"
