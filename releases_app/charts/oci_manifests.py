"""What a chart's tags point to, for as few pulls as possible.

Docker Hub counts each GET of a manifest as a pull, and a HEAD as none. So a tag is looked at with HEAD, and each
manifest is read once and then known by its digest.
"""

from dataclasses import asdict

from project.storage.transactions import writing
from releases_app.charts import entries, oci
from releases_app.charts.models import KnownManifest, Repository


class Manifests:
    def __init__(self, repository: Repository, registry: oci.Registry, chart: str) -> None:
        self._repository, self._registry, self._chart = repository, registry, chart
        self._path = repository.path_of(chart)
        self._rows = KnownManifest.objects.filter(repository=repository, chart=chart)
        self._seen: dict[str, oci.Manifest] = {}  # by version
        self._digests: set[str] = set()

    def of(self, version: str) -> oci.Manifest:
        if version not in self._seen:
            self._seen[version] = self._look_up(version)
        return self._seen[version]

    def described(self, version: str) -> entries.Entry:
        return entries.described(self._registry.metadata(self._path, self.of(version)))

    def archive(self, version: str) -> bytes:
        return self._registry.archive(self._path, self.of(version))

    def forget_others(self) -> None:
        if (others := self._rows.exclude(digest__in=self._digests)).exists():
            with writing():
                others.delete()

    def _look_up(self, version: str) -> oci.Manifest:
        if not (digest := self._registry.digest(self._path, version)):
            return self._registry.manifest(self._path, version)
        self._digests.add(digest)
        if known := self._rows.filter(digest=digest).first():
            if not known.fields:
                raise oci.NotAChart(f"{self._repository.url}/{self._chart} {version} is not a Helm chart.")
            return oci.Manifest(**known.fields)
        try:
            manifest = self._registry.manifest(self._path, version, digest)
        except oci.NotAChart:
            self._remember(digest, {})
            raise
        self._remember(digest, asdict(manifest))
        return manifest

    def _remember(self, digest: str, fields: dict[str, str]) -> None:
        """At once, so that a refresh which fails later on has not spent the pull in vain."""
        with writing():
            if Repository.objects.filter(name=self._repository.name).exists():
                self._rows.get_or_create(repository=self._repository, chart=self._chart, digest=digest, fields=fields)
