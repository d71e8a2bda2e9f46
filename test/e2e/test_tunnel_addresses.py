"""With --use-tunnels, DNS and jobs give out the local port, and nothing of the far address."""

import dns.message
import dns.query

from support.gateway import pair
from support.ports import endpoint
from support.provisioner import held, write_tasks
from support.waiting import PATIENCE, wait_for


def test_dns_and_jobs_give_out_tunnel_ports(gateway, east, client, tmp_path):
    def ask(name, kind):
        host, port = endpoint(west.dns_address)
        reply = dns.query.udp(dns.message.make_query(name, kind), host, port=port, timeout=PATIENCE)
        return [str(record) for each in reply.answer + reply.additional for record in each]

    def next_job():
        job = worker.AcquireJob(task="lb")
        worker.CompleteJob(**held(job))
        return [(each.address, each.port, dict(each.ports)) for each in job.instances]

    task = write_tasks(tmp_path, {"name": "lb", "services": ["web"], "peer": "east"})
    west = gateway("west", "--tunnel-address", "127.0.0.2", *task, dns=True, control=True)
    worker = client(west)
    pair(east, west, UseTunnels=True)
    east.register("web", Address="192.0.2.5", TaggedAddresses={"lan_ipv6": {"Address": "2001:db8::5"}},
                  Ports=[{"Name": "http", "Port": 8080}, {"Name": "admin", "Port": 9090}])
    east.cli("services", "export", "--name", "web", "--consumer-peers", "west", "--tunnel")
    wait_for(lambda: ask("web.service.east.peer.consul", "A"), ["127.0.0.2"])

    service = west.entries("web", "east")[0]["Service"]
    ports = {each["Name"]: each["Port"] for each in service["Ports"]}
    assert ports["http"] == service["Port"] and {8080, 9090}.isdisjoint(ports.values())
    assert ask("web.service.east.peer.consul", "SRV") == [f"1 1 {service['Port']} 7f000002.addr.consul.", "127.0.0.2"]
    assert ask("web.service.east.peer.consul", "AAAA") == []
    wait_for(next_job, [("127.0.0.2", service["Port"], ports)])
