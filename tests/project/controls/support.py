from project.accounts.roles import Actor, Role
from project.common.targets import Target
from project.operations import service
from project.operations.planning import Plan
from tests.support.server import Api

ROOT, BOB = Actor("root", Role.ADMIN), Actor("bob", Role.OPERATOR)


def submit(kind, actor=None, namespace="shop", **options):
    target = Target.release("default", namespace, "web")
    options = {"plan": Plan(), **options}
    return service.submit(kind, target=target, title="Test", actor=actor, **options)


def colleague(server):
    """The API as another person, through a token of their own."""
    server.api.post("/people", {"name": "colleague", "role": "operator"}, 201)
    made = server.api.post("/tokens", {"name": "own", "role": "operator", "holder": "Colleague"}, 201)
    return Api(server.url, made["secret"])
