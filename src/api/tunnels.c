#include "api/routes.h"

const struct route tunnels_routes[] = {
    { 0 },
};
