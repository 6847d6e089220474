import random
import re
from itertools import combinations, pairwise

from releases_app.dependencies.layout import BOX_HEIGHT, BOX_WIDTH, MAX_NODES, draw
from releases_app.guards import graph
from releases_app.guards.semver_ranges import SEMVER
from tests.releases_app.guards.apps import app, by_name


def nodes_of(*apps):
    return graph.of(by_name(*apps), SEMVER)


def test_needs_are_met_violated_or_absent():
    web = app("web", "1.0.0", "db ^1", "queue? ^2", "mail", "cache?")
    nodes = nodes_of(web, app("db", healthy=False), app("queue", "1.0.0", "mail?", healthy=None), app("alone"))
    assert {node.name: node.state for node in graph.linked(nodes)} == {
        "web": "healthy",
        "db": "unhealthy",
        "queue": "unknown",
        "mail": "missing",
        "cache": "absent",
    }
    assert [edge.state for edge, _ in graph.relations("web", nodes).needs] == ["met", "violated", "violated", "absent"]
    assert [node.name for _, node in graph.relations("mail", nodes).needed_by] == ["queue", "web"]


def test_only_the_edge_that_closes_a_cycle_points_left():
    drawing = draw(nodes_of(app("a", "1.0.0", "b", "c"), app("b", "1.0.0", "c"), app("c", "1.0.0", "a", "c")))
    x = {box.node.name: box.x for box in drawing.boxes}
    assert [(line.source, line.edge.name) for line in drawing.lines if x[line.source] >= x[line.edge.name]] == [
        ("c", "a")
    ]


def test_crossed_lines_are_untangled():
    drawing = draw(nodes_of(app("a", "1.0.0", "z", "y"), app("b", "1.0.0", "x", "y")))
    y = {box.node.name: box.y for box in drawing.boxes}
    assert (y["a"] < y["b"]) == (y["z"] < y["y"]) == (y["y"] < y["x"])


def test_in_random_graphs_lines_join_their_boxes_and_nothing_lies_on_a_box():
    dice, names = random.Random(5), "abcdefghijkl"
    for _ in range(100):
        drawing = draw(nodes_of(*(app(name, "1.0.0", *dice.sample(names, dice.randint(0, 3))) for name in names)))
        boxes = drawing.boxes

        def under(x, y, boxes=boxes):
            return [box.node.name for box in boxes if 0 <= x - box.x <= BOX_WIDTH and 0 <= y - box.y <= BOX_HEIGHT]

        assert all(a.x != b.x or abs(a.y - b.y) > BOX_HEIGHT for a, b in combinations(boxes, 2))
        assert all(box.x + BOX_WIDTH < drawing.width and box.y + BOX_HEIGHT < drawing.height for box in boxes)
        for line in drawing.lines:
            points = [tuple(map(int, part.split()[-2:])) for part in re.split("[MC]", line.path)[1:]]
            assert (under(*points[0]), under(*points[-1])) == ([line.source], [line.edge.name])
            assert not any(under((x1 + x2) / 2, (y1 + y2) / 2) for (x1, y1), (x2, y2) in pairwise(points))


def test_the_longest_chain_is_drawn_and_a_longer_one_is_not():
    chain = [app(f"n{number}", "1.0.0", f"n{number + 1}") for number in range(MAX_NODES)]
    assert len(draw(nodes_of(*chain[1:])).boxes) == MAX_NODES
    assert draw(nodes_of(*chain)) is None
