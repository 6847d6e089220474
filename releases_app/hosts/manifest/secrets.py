"""The Secrets that an installation depends on."""

from releases_app.hosts.manifest.model import Installation, SecretKey


def named_by(installation: Installation) -> list[SecretKey]:
    """Once for each field that names one. A cluster's auto secret is not needed, since it is made."""
    sections = [installation.settings, installation.files, installation.users]
    sections += [installation.profiles, installation.quotas]
    sections += [section for host in installation.hosts for section in (host.settings, host.files)]
    values: list[object] = [value for section in sections for value in section.values()]
    values += [cluster.secret for cluster in installation.clusters if not cluster.has_auto_secret]
    return list(dict.fromkeys(value for value in values if isinstance(value, SecretKey)))
