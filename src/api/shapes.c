/* The fields of each view, for filters. A unit test holds the two in step. */
#include "api/views.h"

#define TEXT(key) "\"" key "\":\"\","
#define NUMBER(key) "\"" key "\":0,"
#define BOOLEAN(key) "\"" key "\":false,"
#define TEXTS(key) "\"" key "\":[\"\"],"
#define MAP(key) "\"" key "\":{\"*\":\"\"},"
#define ENDPOINTS(key) "\"" key "\":{\"*\":{\"Address\":\"\",\"Port\":0}},"
#define WEIGHTS(key) "\"" key "\":{\"Passing\":0,\"Warning\":0},"
#define LOCALITY(key) "\"" key "\":{\"Region\":\"\",\"Zone\":\"\"},"
#define PORTS(key) "\"" key "\":[{" TEXT("Name") NUMBER("Port") "\"Default\":false}],"
#define INDEXES "\"CreateIndex\":0,\"ModifyIndex\":0"

/* clang-format off */
#define PROXY(key) "\"" key "\":{" TEXT("DestinationServiceName") TEXT("DestinationServiceID") \
    TEXT("Mode") "\"MeshGateway\":{},\"Expose\":{}},"

#define CONNECT(key) "\"" key "\":{" BOOLEAN("Native") \
    "\"PeerMeta\":{" TEXTS("SNI") TEXTS("SpiffeID") "\"Protocol\":\"\"}},"

#define NODE_FIELDS(meta) TEXT("ID") TEXT("Node") TEXT("Address") TEXT("Datacenter") \
    TEXT("PeerName") MAP("TaggedAddresses") MAP(meta) LOCALITY("Locality")

#define NODE "{" NODE_FIELDS("Meta") INDEXES "}"

#define SERVICE "{" TEXT("Kind") TEXT("ID") TEXT("Service") TEXTS("Tags") TEXT("Address") \
    ENDPOINTS("TaggedAddresses") MAP("Meta") NUMBER("Port") PORTS("Ports") \
    TEXT("SocketPath") WEIGHTS("Weights") \
    BOOLEAN("EnableTagOverride") LOCALITY("Locality") PROXY("Proxy") CONNECT("Connect") \
    TEXT("PeerName") INDEXES "}"

#define CHECK "{" TEXT("Node") TEXT("CheckID") TEXT("Name") TEXT("Status") TEXT("Notes") \
    TEXT("Output") TEXT("ServiceID") TEXT("ServiceName") TEXTS("ServiceTags") TEXT("Type") \
    TEXT("Interval") TEXT("Timeout") NUMBER("ExposedPort") MAP("Definition") TEXT("PeerName") \
    INDEXES "}"

#define CATALOG_ENTRY "{" NODE_FIELDS("NodeMeta") TEXT("ServiceKind") TEXT("ServiceID") \
    TEXT("ServiceName") TEXTS("ServiceTags") TEXT("ServiceAddress") \
    ENDPOINTS("ServiceTaggedAddresses") WEIGHTS("ServiceWeights") MAP("ServiceMeta") \
    NUMBER("ServicePort") PORTS("ServicePorts") TEXT("ServiceSocketPath") \
    BOOLEAN("ServiceEnableTagOverride") \
    LOCALITY("ServiceLocality") PROXY("ServiceProxy") CONNECT("ServiceConnect") INDEXES "}"
/* clang-format on */

const char node_shape[] = NODE;
const char service_shape[] = SERVICE;
const char check_shape[] = CHECK;
const char health_entry_shape[] =
    "{\"Node\":" NODE ",\"Service\":" SERVICE ",\"Checks\":[" CHECK "]}";
const char catalog_entry_shape[] = CATALOG_ENTRY;
