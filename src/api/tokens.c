#include "api/routes.h"

const struct route tokens_routes[] = {
    { 0 },
};
