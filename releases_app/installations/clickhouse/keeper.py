"""The root path in ZooKeeper, which ClickHouse needs but does not create."""

import logging

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.security import CREATOR_ALL_ACL

from project.common.trees import Tree, mappings_at
from releases_app.installations.desired.manifest import checking

TIMEOUT_SECONDS = 5
DEFAULT_PORT = 2181

_quiet = logging.Logger(__name__, logging.CRITICAL + 1)  # the library reports each try, and logs the identity


def ensure_root(zookeeper: Tree) -> str:
    """Empty, or a warning why it could not."""
    root, nodes = str(zookeeper.get("root") or "").strip().strip("/"), mappings_at(zookeeper, "nodes")
    if not root or not nodes:
        return ""
    addresses, is_secure = [*map(_address, nodes)], any(checking.is_on(node.get("secure")) for node in nodes)
    try:
        _create(f"/{root}", addresses, zookeeper.get("identity"), is_secure=is_secure)
    except (KazooException, KazooTimeoutError, OSError, ValueError) as error:
        return (
            f"The root /{root} could not be created in ZooKeeper at {', '.join(addresses)} "
            f"({str(error) or type(error).__name__}). Replicated tables need it to exist."
        )
    return ""


def _create(root: str, addresses: list[str], identity: str | None, *, is_secure: bool) -> None:
    client = KazooClient(
        addresses,
        timeout=TIMEOUT_SECONDS,
        auth_data=[("digest", identity)] if identity else None,
        use_ssl=is_secure,
        logger=_quiet,
    )
    try:
        client.start(TIMEOUT_SECONDS)
        if not client.exists_async(root).get(timeout=TIMEOUT_SECONDS):
            # With an identity, ClickHouse keeps its own nodes to it as well.
            client.ensure_path_async(root, CREATOR_ALL_ACL if identity else None).get(timeout=TIMEOUT_SECONDS)
    finally:
        client.stop()
        client.close()


def _address(node: Tree) -> str:
    host = str(node.get("host", "")).strip("[]")
    return f"{f'[{host}]' if ':' in host else host}:{node.get('port') or DEFAULT_PORT}"
