#include "api/routes.h"

const struct route kubernetes_routes[] = {
    { 0 },
};
