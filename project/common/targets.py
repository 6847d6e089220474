"""What an operation works on."""

from dataclasses import dataclass
from typing import Self

# Modules, dogus and installations exist only there, so their keys name no cluster.
HOME_CLUSTER = "default"


@dataclass(frozen=True)
class Target:
    """`cluster` and `namespace` are what a person's scope has to reach. Both are empty for what is in no namespace."""

    kind: str
    cluster: str = ""
    namespace: str = ""
    name: str = ""  # empty where there is only one of the kind, as of `global`

    @classmethod
    def release(cls, cluster: str, namespace: str, name: str) -> Self:
        return cls("release", cluster, namespace, name)

    @classmethod
    def dogu(cls, namespace: str, name: str) -> Self:
        return cls("dogu", HOME_CLUSTER, namespace, name)

    @classmethod
    def installation(cls, namespace: str, name: str) -> Self:
        return cls("installation", HOME_CLUSTER, namespace, name)

    @classmethod
    def module(cls, name: str) -> Self:
        return cls("module", name=name)

    @classmethod
    def stack(cls, name: str) -> Self:
        return cls("stack", name=name)

    @classmethod
    def promotion(cls, namespace: str, name: str) -> Self:
        return cls("promotion", name=f"{namespace}/{name}")

    @classmethod
    def parse(cls, key: str) -> Self:
        """Any text will do, such as a live topic. What has none of the forms with a namespace is in none."""
        kind, _, path = key.partition(":")
        match kind, path.split("/"):
            case "release", [cluster, namespace, name]:
                return cls.release(cluster, namespace, name)
            case "dogu" | "installation", [namespace, name]:
                return cls(kind, HOME_CLUSTER, namespace, name)
        return cls(kind, name=path)

    @property
    def key(self) -> str:
        """How the database, the API and the audit log name it. Also its lane and its live topic."""
        return f"{self.kind}:{path}" if (path := self._path(with_cluster=self.kind == "release")) else self.kind

    @property
    def title(self) -> str:
        """`release:default/shop/web` reads as `release shop/web`."""
        return f"{self.kind} {self._path(with_cluster=self.cluster != HOME_CLUSTER)}".strip()

    @property
    def short_name(self) -> str:
        return self.name or self.kind

    @property
    def spans_clusters(self) -> bool:
        """Then it has no place of its own, and its operations name each of theirs as `cluster/namespace`."""
        return self.kind in ("stack", "promotion")

    def place(self, modules_namespace: str) -> tuple[str, str]:
        """The cluster and namespace that freezes and approval rules go by. Modules and hooks count as in theirs."""
        return (self.cluster, self.namespace) if self.cluster else (HOME_CLUSTER, modules_namespace)

    def _path(self, *, with_cluster: bool) -> str:
        if not self.cluster:
            return self.name
        return f"{self.cluster}/{self.namespace}/{self.name}" if with_cluster else f"{self.namespace}/{self.name}"
