"""The small working module that `quarterdeck new-module` writes."""

import secrets
import shutil
from pathlib import Path

from modules_app.folders import discovery
from modules_app.values.names import GLOBAL, values_key
from project.common import yaml
from project.common.errors import Conflict, Invalid, Problem
from releases_app.helm.charts import Chart

_FILES = {
    "Chart.yaml": """\
apiVersion: v2
name: <name>
version: 0.1.0
""",
    "values.yaml": """\
<key>Enabled: true
<key>:
  title: Namespaces
""",
    "openapi/config-values.yaml": """\
# What people may set. The settings form is made from this.
type: object
properties:
  title:
    title: Title
    description: The first words of the report.
    type: string
    maxLength: 60
""",
    "openapi/values.yaml": """\
# What the chart gets: the settings, and what hooks add.
x-extend:
  schema: config-values.yaml
type: object
properties:
  internal:
    type: object
    default: {}
    x-required-for-helm: [count]
    properties:
      count:
        type: integer
""",
    "templates/report.yaml": """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-report
data:
  report: {{ printf "%s: %v" .Values.<key>.title .Values.<key>.internal.count | quote }}
""",
    "hooks/count.py": '''\
"""Counts the namespaces, at the start and whenever one comes or goes."""

from modules_app.sdk import Context, Kubernetes, hook

NAMESPACES = Kubernetes("namespaces", "Namespace", jq_filter=".metadata.name", keep_full_objects=False)


@hook(kubernetes=[NAMESPACES])
def run(ctx: Context) -> None:
    ctx.values.set("<key>.internal.count", len(ctx.snapshots["namespaces"]))
''',
    # Named after the module, since pytest refuses two test files of one name.
    "hooks/test_<key>.py": """\
from pathlib import Path

from modules_app.sdk import Entry, testing


def test_every_namespace_is_counted():
    namespaces = [Entry(filter_result="default"), Entry(filter_result="shop")]
    result = testing.run(Path(__file__).with_name("count.py"), snapshots={"namespaces": namespaces})
    assert result.error is None
    assert result.values == {"<key>": {"internal": {"count": 2}}}
""",
}


def write(root: Path, folder_name: str) -> Path:
    """The folder appears whole, since a server may be watching the root."""
    name = _name_of(folder_name)
    key, draft = values_key(name), root / f".{folder_name}.{secrets.token_hex(4)}"
    files = {
        path.replace("<key>", key): text.replace("<key>", key).replace("<name>", name).encode()
        for path, text in _FILES.items()
    }
    try:
        root.mkdir(parents=True, exist_ok=True)
        for other in root.iterdir():
            if other.name == folder_name or (other.is_dir() and values_key(discovery.split(other.name)[1]) == key):
                raise Conflict(f"{other} exists, so nothing was written. Choose another name.")
        return Chart(files).write_to(draft).rename(root / folder_name)
    except OSError as error:
        shutil.rmtree(draft, ignore_errors=True)
        raise Problem(f"{root} cannot be written: {error.strerror}.") from None


def _name_of(folder_name: str) -> str:
    name = folder_name and discovery.split(folder_name)[1]
    if not (discovery.NAME.fullmatch(name) and name[0].isalpha()):
        raise Invalid(
            "A module's name has at most 53 lower-case letters, digits and dashes, and begins with a letter. "
            "A number in front, as in 050-census, sets its order."
        )
    if name == GLOBAL or yaml.load_mapping(f"name: {name}", "The name")["name"] != name:
        raise Invalid(f"`{name}` has a meaning of its own in values.yaml. Choose another name.")
    return name
