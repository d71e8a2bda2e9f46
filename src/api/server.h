/* The HTTP API's listener. */
#pragma once

#include "api/api.h"

#define api_options http_options
#define api_server http_server
#define api_server_new http_server_new
#define api_server_free http_server_free
