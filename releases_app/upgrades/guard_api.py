from ninja import Field, Path, Router, Schema

from project.accounts import scopes
from project.common.trees import Tree
from project.web.api import ApiRequest, Strict
from releases_app.releases import queries
from releases_app.upgrades import guards

router = Router(tags=["releases"])


class LinkOut(Schema):
    name: str = Field(description="The other release, as namespace/name.")
    constraint: str
    optional: bool
    version: str = Field(description="The other release's chart version. Empty if it is not installed.")
    met: bool


class GuardOut(Schema):
    annotation: str = Field(description="What the deployed chart declares.")
    settings: str = Field(description="What an admin has declared, in the same form.")
    error: str = Field(description="Why the annotation cannot be read, if it cannot.")
    dependencies: list[LinkOut]
    dependants: list[LinkOut]


class GuardIn(Strict):
    settings: str = Field(description="YAML text. Empty leaves only the chart's annotation.")


@router.get("/guard", response=GuardOut)
@scopes.aware
def get_guard(request: ApiRequest, cluster: Path[str], namespace: Path[str], name: Path[str]) -> Tree:
    return guards.describe(queries.get(cluster, namespace, name))


@router.post("/guard", response=GuardOut)
def change_guard(request: ApiRequest, cluster: Path[str], namespace: Path[str], name: Path[str], body: GuardIn) -> Tree:
    guards.change(request.auth, release := queries.get(cluster, namespace, name), body.settings)
    return guards.describe(release)
