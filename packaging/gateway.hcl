# The gateway reads every .hcl and .json file in this folder. Each flag of
# "peerstream serve --help" is a key here, with "_" for "-".
#
# Name the site, and then:  systemctl enable --now peerstream
# After a change to services, exports or listeners:  systemctl reload peerstream

## This site's name, as its peers and DNS will know it.
# datacenter = "east"

## Only a gateway that others dial needs these two.
# listen    = "0.0.0.0:8503"
# advertise = "east.example.com:8503"

## Answer NAME.service.consul.
# dns = "127.0.0.1:8600"

## A local service, and its health check.
# service {
#   name    = "web"
#   address = "127.0.0.1"
#   port    = 8080
#   check {
#     http     = "http://127.0.0.1:8080/health"
#     interval = "10s"
#   }
# }
