"""The README's tables."""

from figures import number, table
from hub import FLOOR, GRPC_GO, OURS, Sweep, judged

COSTS = [("Memory per peer", "memory_kib", "KiB"), ("CPU per update, delivered and acknowledged", "update_us", "µs"),
         ("CPU per heartbeat", "heartbeat_us", "µs")]


def span(values: list[float], unit: str) -> str:
    return f"{number(min(values))} to {number(max(values))} {unit}"


def hub_ranges(costs: Sweep) -> str:
    """Over every load that has targets, so that no column is picked for looking best."""
    loads = [costs[load] for load in judged(costs)]
    rows = [["A hub", OURS, "Against bare TLS", "Against a minimal grpc-go hub"]]
    for name, field, unit in COSTS:
        ratios = [[getattr(hubs[OURS], field) / getattr(hubs[rival], field) for hubs in loads]
                  for rival in (FLOOR, GRPC_GO)]
        rows.append([name, span([getattr(hubs[OURS], field) for hubs in loads], unit),
                     *(span(each, "×") for each in ratios)])
    return table(rows)


def first_rows(markdown: str, count: int) -> str:
    return "\n".join(markdown.splitlines()[:2 + count])
