#include "api/routes.h"

const struct route enrolments_routes[] = {
    { 0 },
};
