"""What a revision holds, masked unless an admin asks."""

from dataclasses import dataclass

from django.utils.functional import cached_property

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.common.masking import Masker, boundary
from project.common.trees import Tree
from releases_app.helm import manifests
from releases_app.helm.plans import Side
from releases_app.helm.records import Record
from releases_app.helm.store import ReleaseRef
from releases_app.inspection import secrecy
from releases_app.releases.models import Release


@dataclass(frozen=True)
class Contents:
    """One revision as a person may see it."""

    release: ReleaseRef
    record: Record
    revealed: bool = False

    @classmethod
    def read(cls, actor: Actor, release: Release, revision: int | None, *, reveal: bool) -> "Contents":
        if reveal:
            actor.require(Role.ADMIN, "reveal secrets")
            audit.record(actor, "release.reveal", release.ref.key)
            boundary.open_up()
        return cls(release.ref, release.ref.read(release.revision if revision is None else revision), reveal)

    @cached_property
    def masker(self) -> Masker:
        """A value stays secret when the chart no longer puts it into a Secret."""
        return Side.of(self.record).teach(secrecy.masker_for(self.release, self.release.history()))

    @property
    def values(self) -> Tree:
        values: Tree = self.record.values if self.revealed else self.masker.values(self.record.values)
        return values

    @property
    def manifest(self) -> str:
        return self.record.manifest if self.revealed else manifests.render(self.record.objects, self.masker)

    @property
    def notes(self) -> str:
        notes = self.record.info("notes")
        return notes if self.revealed else self.masker.text(notes, template=self.record.notes_template)

    @property
    def resources(self) -> list[Tree]:
        return [{**item.summary(), "source": item.source} for item in self.record.objects]
