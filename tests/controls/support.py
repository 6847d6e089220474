from project.accounts.roles import Actor, Role
from project.operations import service

ROOT, BOB = Actor("root", Role.ADMIN), Actor("bob", Role.OPERATOR)


def submit(kind, actor=None, namespace="shop", **options):
    target = f"release:default/{namespace}/web"
    options = {"plan": {"summary": {}}, **options}
    return service.submit(kind, target=target, title="Test", lanes={target: True}, actor=actor, **options)
