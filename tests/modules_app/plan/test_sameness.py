from types import SimpleNamespace

import pytest

from modules_app.plan import sameness


def config_map(name, metadata="", data="{}"):
    return f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, {metadata}}}, data: {data}}}\n---\n"


A, B, HOOKS = config_map("a"), config_map("b"), [{"manifest": config_map("hook")}]


@pytest.mark.parametrize(
    ("manifest", "hooks", "is_held"),
    [
        pytest.param(A + B, HOOKS, True, id="the same"),
        pytest.param(f"# Source: b.yaml\n{B}{A}", HOOKS, True, id="comments and order"),
        pytest.param(config_map("a", "labels: {heritage: x}") + B, HOOKS, True, id="a label that all get"),
        pytest.param(config_map("a", "annotations: null") + B, HOOKS, True, id="empty annotations"),
        pytest.param(config_map("a", "labels: {team: x}") + B, HOOKS, False, id="another label"),
        pytest.param(config_map("a", data="{size: x}") + B, HOOKS, False, id="data"),
        pytest.param(A, HOOKS, False, id="an object less"),
        pytest.param(A + B, [], False, id="a hook less"),
    ],
)
def test_what_needs_a_new_revision(manifest, hooks, is_held):
    record = SimpleNamespace(manifest=A + B, hooks=HOOKS, header=SimpleNamespace(namespace="modules"))
    assert sameness.holds(record, manifest, hooks, ["heritage"]) is is_held
