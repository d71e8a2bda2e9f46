#include "config/url.h"
