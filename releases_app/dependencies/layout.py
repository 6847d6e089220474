"""Places a dependency graph in columns, each node to the left of what it needs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from releases_app.guards.graph import Edge, Node

MAX_NODES, MAX_EDGES = 150, 600

BOX_WIDTH, BOX_HEIGHT = 176, 48
_COLUMN_GAP, _ROW_GAP, _LANE_HEIGHT, _MARGIN = 72, 16, 4, 16
_SWEEPS = 4

# A node's name, or (edge number, column) for the lane in which a long edge crosses a column.
_Slot = str | tuple[int, int]
_Links = dict[_Slot, list[_Slot]]


@dataclass(frozen=True)
class Box:
    node: Node
    x: int
    y: int


@dataclass(frozen=True)
class Line:
    source: str
    edge: Edge
    path: str  # SVG path data, from the source to what it needs


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    lines: list[Line]
    width: int
    height: int
    box_width: int = BOX_WIDTH
    box_height: int = BOX_HEIGHT


def draw(nodes: list[Node]) -> Drawing | None:
    """None if there is nothing to draw, or more than a picture can show."""
    if not 0 < len(nodes) <= MAX_NODES or sum(len(node.needs) for node in nodes) > MAX_EDGES:
        return None
    boxes: list[Box] = []
    lines: list[Line] = []
    top = _MARGIN
    for island in _islands(nodes):
        top += _draw_island(island, top, boxes, lines)
    return Drawing(boxes, lines, max(box.x for box in boxes) + BOX_WIDTH + _MARGIN, top - _ROW_GAP + _MARGIN)


def _islands(nodes: list[Node]) -> list[list[Node]]:
    """Groups with no edge between them, largest first."""
    island_of = {node.name: node.name for node in nodes}
    for node in nodes:
        for edge in node.needs:
            kept, merged = island_of[node.name], island_of[edge.name]
            island_of = {name: kept if island == merged else island for name, island in island_of.items()}
    islands = defaultdict(list)
    for node in nodes:
        islands[island_of[node.name]].append(node)
    return sorted(islands.values(), key=len, reverse=True)


def _draw_island(nodes: list[Node], top: int, boxes: list[Box], lines: list[Line]) -> int:
    """Returns its height."""
    column_of = _columns(nodes)
    edges = [(node.name, edge) for node in nodes for edge in node.needs if edge.name != node.name]
    routes: list[list[_Slot]] = []
    for number, (source, edge) in enumerate(edges):
        left, right = sorted((source, edge.name), key=column_of.__getitem__)
        lanes = {(number, column): column for column in range(column_of[left] + 1, column_of[right])}
        column_of.update(lanes.items())
        routes.append([left, *lanes, right])
    columns = _untangled(column_of, routes)
    height = max(sum(map(_room, column)) for column in columns)
    corners = {}
    for number, column in enumerate(columns):
        y = top + (height - sum(map(_room, column))) // 2
        for slot in column:
            corners[slot] = _MARGIN + number * (BOX_WIDTH + _COLUMN_GAP), y
            y += _room(slot)
    boxes += [Box(node, *corners[node.name]) for node in nodes]
    for (source, edge), points in zip(edges, _points(routes, corners), strict=True):
        is_backwards = column_of[source] > column_of[edge.name]
        lines.append(Line(source, edge, _path(points[::-1] if is_backwards else points)))
    return height


def _columns(nodes: list[Node]) -> dict[_Slot, int]:
    """An edge that closes a cycle is the only kind that points to the left."""
    needs = {node.name: [edge.name for edge in node.needs] for node in nodes}
    seen: set[str] = set()
    depth: dict[str, int] = {}

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for needed in needs[name]:
                visit(needed)
            depth[name] = 1 + max((depth.get(needed, -1) for needed in needs[name]), default=-1)

    for name in needs:
        visit(name)
    deepest = max(depth.values())
    return {name: deepest - each for name, each in depth.items()}


def _untangled(column_of: dict[_Slot, int], routes: list[list[_Slot]]) -> list[list[_Slot]]:
    """Sorts each column by where its neighbours are, back and forth, so that fewer lines cross."""
    columns: list[list[_Slot]] = [[] for _ in range(max(column_of.values()) + 1)]
    for slot, number in column_of.items():
        columns[number].append(slot)
    to_left: _Links = defaultdict(list)
    to_right: _Links = defaultdict(list)
    for route in routes:
        for left, right in pairwise(route):
            to_left[right].append(left)
            to_right[left].append(right)
    place = {slot: (row + 0.5) / len(column) for column in columns for row, slot in enumerate(column)}
    for links, order in [(to_left, columns), (to_right, columns[::-1])] * _SWEEPS:
        for column in order:
            pull = {slot: fmean([place[other] for other in links[slot] or [slot]]) for slot in column}
            column.sort(key=pull.__getitem__)
            place |= {slot: (row + 0.5) / len(column) for row, slot in enumerate(column)}
    return columns


def _room(slot: _Slot) -> int:
    return (BOX_HEIGHT if isinstance(slot, str) else _LANE_HEIGHT) + _ROW_GAP


def _points(routes: list[list[_Slot]], corners: dict[_Slot, tuple[int, int]]) -> Iterator[list[tuple[int, int]]]:
    """Lines that meet one side of a box fan out along it, so that each arrowhead can be told apart."""
    sides = defaultdict(list)
    for number, route in enumerate(routes):
        sides[route[0], BOX_WIDTH].append((corners[route[1]][1], number))
        sides[route[-1], 0].append((corners[route[-2]][1], number))
    ports = {}
    for (slot, offset), ends in sides.items():
        x, y = corners[slot]
        for rank, (_, number) in enumerate(sorted(ends), 1):
            ports[number, slot] = x + offset, y + BOX_HEIGHT * rank // (len(ends) + 1)
    for number, (left, *lanes, right) in enumerate(routes):
        through = [(corners[lane][0] + offset, corners[lane][1]) for lane in lanes for offset in (0, BOX_WIDTH)]
        yield [ports[number, left], *through, ports[number, right]]


def _path(points: list[tuple[int, int]]) -> str:
    curves = (f"C{(x1 + x2) // 2} {y1} {(x1 + x2) // 2} {y2} {x2} {y2}" for (x1, y1), (x2, y2) in pairwise(points))
    return f"M{points[0][0]} {points[0][1]}{''.join(curves)}"
