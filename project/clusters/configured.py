"""The clusters that QUARTERDECK_CLUSTERS names: contexts of the server's own kubeconfig.

The database holds only such a cluster's context and address. Each process reads the credentials from its own file,
which may have changed or be another copy's, so it checks the address before every use.
"""

import re

from django.conf import settings

from project.clusters.models import DEFAULT, Cluster
from project.common import names
from project.common.errors import Invalid
from project.kube import credentials
from project.kube.errors import Unreachable

SETTING = "QUARTERDECK_CLUSTERS"


def parse(text: str) -> dict[str, str]:
    """Each name with its context."""
    contexts: dict[str, str] = {}
    for entry in filter(None, map(str.strip, re.split(r"[,\n]", text))):
        typed, equals, context = entry.partition("=")
        try:
            name = names.label(typed, f"A cluster's name in {SETTING}")
        except Invalid as error:
            raise Invalid(f"{error} To give a context another name, write `name=context`.") from None
        if name == DEFAULT:
            raise Invalid(f"{SETTING} cannot name a cluster {DEFAULT}. Give it another name, as `name=context`.")
        if name in contexts:
            raise Invalid(f"{SETTING} names {name} twice.")
        if equals and not context.strip():
            raise Invalid(f"{SETTING} has no context after `{name}=`.")
        contexts[name] = context.strip() or name
    return contexts


def read() -> dict[str, credentials.Context]:
    """By the cluster's name. It asks no cluster and runs no plugin."""
    found = {}
    for name, context in parse(settings.CLUSTERS).items():
        try:
            found[name] = credentials.load(settings.KUBECONFIG, context)
        except Unreachable as error:
            raise Invalid(f"{SETTING} names the context {context!r}. {error}") from None
    return found


def require_address(cluster: Cluster, server: str) -> None:
    """`server` is what the kubeconfig says now."""
    if cluster.is_configured and server != cluster.server:
        raise Unreachable(
            f"The context {cluster.context} now points at {server}, but the cluster {cluster.name} was registered at "
            f"{cluster.server}. Put the kubeconfig right. To move the cluster instead, cancel its unfinished "
            "operations and restart Quarterdeck."
        )
