"""A hub in trouble: a flood of peers, peers that stop reading, and a large catalog."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from figures import Figure, number
from hub import FLAT
from load import COUNTS_HEARTBEATS, Result, Setting, generate
from processes import Server

WITNESSES = 100


def time_api(hub: Server, stop: threading.Event) -> list[float]:
    """The milliseconds that a write and a read took, each on a new connection, until `stop` is set."""
    times = []
    while not stop.wait(0.05):
        began = time.perf_counter()
        hub.api("PUT", "/v1/catalog/register", {"Node": "probe", "Address": f"192.0.2.{1 + len(times) % 2}"})
        hub.api("GET", "/v1/catalog/node/probe")
        times.append((time.perf_counter() - began) * 1000)
    return sorted(times)


def flood(setting: Setting) -> list[Figure]:
    """The witnesses have a generator of their own, which the flood's handshakes cannot hold up."""
    peers = setting.peers[-1]
    counting, over = threading.Event(), threading.Event()

    def witness() -> dict[str, float]:
        # It counts until it is interrupted.
        result = generate(setting, hub, "heartbeat", "--peers", WITNESSES, "--services", 0, "--heartbeat-interval",
                          "1s", "--duration", "10m", cues={COUNTS_HEARTBEATS: counting.set}, until=over)[-1]
        return {"seen": result["Verified"], "missed": result["MissedHeartbeats"], **result["LatencyMillis"]}

    with setting.gateway("hub", "--heartbeat-interval", "1s") as hub, ThreadPoolExecutor() as pool:
        try:
            heartbeats = pool.submit(witness)
            if not counting.wait(60):
                raise TimeoutError("the witnesses did not begin to count")
            api = pool.submit(time_api, hub, over)
            storm = generate(setting, hub, "storm", "--peers", peers)[-1]
            time.sleep(1)  # Even after a short flood, each witness is due a heartbeat.
        finally:
            over.set()
        beats, times = heartbeats.result(), api.result()
    return [
        Figure(f"Heartbeats that {WITNESSES} peers miss while {peers:,} pair, reconnect at once and are deleted",
               beats["missed"], "", 0, f"of {beats['seen']:,}, 1 s apart; longest gap {number(beats['Max'])} ms"),
        Figure("Slowest write and read through the API meanwhile", times[-1], "ms", 1000,
               f"median {number(times[len(times) // 2])} ms; the reconnect took {number(storm['Seconds'])} s"),
    ]


def stuck(setting: Setting) -> list[Figure]:
    """Many stuck peers, so that a little growth for each would show, and enough changes to tell it from the note that
    each peer costs for each of its services."""
    readers = stalled = 100
    rounds = 1000 if setting.quick else 2000

    with setting.gateway("hub") as hub:
        _, alone = generate(setting, hub, "update", "--peers", readers, "--rounds", rounds)
    with setting.gateway("hub") as hub:
        before, after = generate(setting, hub, "update", "--peers", readers + stalled, "--stuck-peers", stalled,
                                 "--rounds", rounds)
    spread = [result["SpreadMillis"]["P50"] for result in (after, alone)]
    grown_kib = (after["HubResidentMiB"] - before["HubResidentMiB"]) * 1024 / stalled
    changes_kib = rounds * after["BytesEach"] / 1024
    return [
        Figure(f"One change reaches {readers} peers beside {stalled} stuck ones, against none", spread[0] / spread[1],
               "×", 1.25, f"{number(spread[0])} ms and {number(spread[1])} ms"),
        # A hub that kept every change would miss this, even with one copy that all stuck peers share.
        Figure(f"The hub's growth over {rounds:,} changes, for each stuck peer", grown_kib, "KiB",
               changes_kib / stalled / 2, f"the changes came to {number(changes_kib)} KiB for each"),
    ]


def instance_costs(setting: Setting, services: int) -> dict[str, float]:
    instances = services * 50
    with setting.gateway("hub") as hub:
        idle_mib = hub.resident_mib()
        connect, update, imported = generate(
            setting, hub, "update", "import", "--peers", 20, "--rounds", 200, "--services", services,
            "--instances", 50, "--import-services", services, "--import-instances", 50)
    return {"CPU per update delivered, µs": update["HubCPUMicrosEach"],
            "Memory per instance exported, KiB": (connect["HubResidentMiB"] - idle_mib) * 1024 / instances,
            "Time per instance imported, µs": imported["Seconds"] * 1e6 / instances}


def added_peer_kib(setting: Setting, services: int, instances: int) -> float:
    """One peer has the catalog already, so that what all share is paid for before 100 more import it."""
    results: list[Result] = []
    done = threading.Event()

    def add_peers() -> None:
        # A change queues behind the rest of the catalog, so its arrival shows that all has arrived.
        results.extend(generate(setting, hub, "update", "--peers", 100, "--services", 1, "--rounds", 1))
        done.set()

    with setting.gateway("hub", "--heartbeat-interval", "1s") as hub:
        generate(setting, hub, "heartbeat", "--peers", 1, "--services", services, "--instances", instances,
                 "--duration", "10m", cues={COUNTS_HEARTBEATS: add_peers}, until=done)
    return float(results[-1]["HubKiBPerPeer"])


def catalog(setting: Setting) -> list[Figure]:
    services = 20 if setting.quick else 200
    small = instance_costs(setting, services) | {"Memory per peer, KiB": added_peer_kib(setting, services, 50)}
    large = instance_costs(setting, 10 * services) | {"Memory per peer, KiB": added_peer_kib(setting, services, 500)}
    figures = []
    for key in small:
        name, unit = key.split(", ")
        figures.append(Figure(f"{name}, {services * 500:,} instances against {services * 50:,}",
                              large[key] / small[key], "×", FLAT,
                              f"{number(large[key])} {unit} and {number(small[key])} {unit}"))
    many_kib = added_peer_kib(setting, 10 * services, 5)
    return [*figures, Figure("Memory per peer for each service that it imports",
                             round((many_kib - small["Memory per peer, KiB"]) * 1024 / (9 * services)), "bytes",
                             note=f"{number(many_kib)} KiB with {10 * services:,} services")]
