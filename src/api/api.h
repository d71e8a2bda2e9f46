#pragma once

#include "http/request.h"
