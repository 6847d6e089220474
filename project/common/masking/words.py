"""Ordinary words, which are not searched for even if a password is one."""

from functools import cache

# Below this count the dictionary has words that few would write except as a password, such as `supersecret`.
_RAREST = 60
_LONGEST = 20
_OF_THE_TRADE = frozenset(
    """
    admin analytics api app auth backend cassandra clickhouse config configmap crd cronjob daemonset dev dogu dogus
    elasticsearch etcd frontend grafana grpc hostname http https json kafka keycloak kube kubectl kubelet kubernetes
    ldap localhost loki mariadb memcached minio mongo mongodb mysql namespace namespaces nginx oauth oidc postgres
    postgresql prod quarterdeck rabbitmq redis smtp statefulset subchart uninstall uninstalled url username valkey
    webhook webhooks yaml zookeeper
    """.split()  # noqa: SIM905
)


def is_ordinary(text: str) -> bool:
    """One word, in lower case, in capitals or with a capital."""
    if not (text.isascii() and text.isalpha() and len(text) <= _LONGEST):
        return False
    word = text.lower()
    return text in (word, word.upper(), word.capitalize()) and (word in _OF_THE_TRADE or word in _english())


@cache
def _english() -> frozenset[str]:
    from spellchecker import SpellChecker  # most processes never need it

    return frozenset(word for word, count in SpellChecker().word_frequency.items() if count > _RAREST)
