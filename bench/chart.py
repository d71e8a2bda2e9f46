"""The sweep as an SVG: a panel of bars for each cost, and a row of panels for each kind of TLS."""

from collections.abc import Iterator

from figures import number
from hub import CERTIFICATES, FLOOR, GRPC_GO, OURS, Cost, Sweep

PANELS = {"memory_kib": "Memory per peer, KiB", "update_us": "CPU per update, µs",
          "heartbeat_us": "CPU per heartbeat, µs", "spread_ms": "One change to every peer, ms"}
COLOURS = {FLOOR: "#a8b0b9", OURS: "#0b62c4", GRPC_GO: "#e69138"}
LEGEND = {FLOOR: "floor (OpenSSL on epoll)", OURS: OURS, GRPC_GO: "minimal hub on grpc-go"}
MARGIN, LABELS, PANEL, BAR, GAP, HEADING = 20, 90, 205, 13, 12, 52
LONGEST_BAR = PANEL - 55


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{words}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:.1f}" height="{height:g}" fill="{colour}"/>'


def group(y: int, peers: int, hubs: dict[str, Cost], scales: dict[str, float]) -> Iterator[str]:
    yield text(MARGIN + LABELS - 10, y + 2 * BAR - 3, f"{peers:,} peers", 'text-anchor="end" font-size="12"')
    for column, field in enumerate(PANELS):
        x = MARGIN + LABELS + column * PANEL
        for row, (name, colour) in enumerate(COLOURS.items()):
            value = getattr(hubs[name], field)
            width = max(1, LONGEST_BAR * value / scales[field])
            yield box(x, y + row * BAR, width, BAR - 2, colour)
            yield text(x + round(width) + 4, y + row * BAR + 9.5, number(value),
                       'font-weight="bold"' if name == OURS else "")


def draw(costs: Sweep) -> str:
    scales = {field: max(getattr(cost, field) for hubs in costs.values() for cost in hubs.values())
              for field in PANELS}
    parts = [text(MARGIN, 28, "What a hub costs (shorter is better)", 'font-size="15" font-weight="bold"')]
    for x, (name, colour) in zip((410, 605, 725), COLOURS.items()):
        parts += [box(x, 18, BAR - 2, BAR - 2, colour), text(x + BAR + 3, 28, LEGEND[name], 'font-size="12"')]
    y = 40
    for mutual, title in CERTIFICATES.items():
        parts.append(text(MARGIN, y + 22, title[0].upper() + title[1:], 'font-size="13" font-weight="bold"'))
        parts += [text(MARGIN + LABELS + column * PANEL, y + 42, heading, 'font-size="12"')
                  for column, heading in enumerate(PANELS.values())]
        y += HEADING
        for load in (load for load in costs if load.mutual == mutual):
            parts += group(y, load.peers, costs[load], scales)
            y += len(COLOURS) * BAR + GAP
    width, height = 2 * MARGIN + LABELS + len(PANELS) * PANEL, y + GAP
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
                      f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11" fill="#1f2328">',
                      box(0, 0, width, height, "#fff"), *parts, "</svg>\n"])
