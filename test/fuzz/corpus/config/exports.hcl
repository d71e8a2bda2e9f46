Kind = "exported-services"
Name = "default"
Services = [{ Name = "*", FromPeer = "hq", Consumers = [{ Peer = "edge-*" }] }]
