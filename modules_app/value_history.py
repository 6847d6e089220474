"""Who changed which of a module's settings, for pages and the API alike."""

from datetime import datetime

from modules_app.lifecycle import inputs, journal
from modules_app.models import ConfigChange, ConfigWrite, Global
from modules_app.models.history import Authored
from modules_app.service import Section
from project.common import value_changes
from project.common.trees import mapping_at
from project.storage import keys
from project.web.authorship import OUTSIDE, Author, Edit


def authors_since(scope: Section, since: datetime) -> list[Author]:
    """Also of a write that the watch has not seen yet."""
    rows = [*ConfigChange.objects.filter(key=scope.key)[::-1], *ConfigWrite.objects.filter(key=scope.key)]
    return [Author.of(row.source, row.by, row.at, row.operation_id) for row in rows if row.at >= _earliest(row, since)]


def edits(scope: Section, q: str = "") -> list[Edit]:
    """Newest first. A secret that any entry knows is hidden in all, since it may have been replaced since."""
    rows = list(ConfigChange.objects.filter(key__in=journal.keys_of(scope)))
    sections = [mapping_at(side, scope.key) for row in rows for side in (row.before, row.after)]
    masker = keys.new_masker().learn_values(*sections)
    masker.learn_secrets([*inputs.secrets(Global.get(), scope), *scope.secrets_in(*sections)])
    masker.learn_secrets(secret for row in rows for secret in row.secrets)

    def edit(row: ConfigChange) -> Edit:
        # The key is left out of the masking, or a module called `credentials` would show nothing at all.
        before, after = ({key: masker.values(it) for key, it in side.items()} for side in (row.before, row.after))
        return Edit(row.at, row.source, row.by, row.operation_id, value_changes.between(before, after, q))

    return [each for each in map(edit, rows) if each.changes]


def _earliest(row: Authored, since: datetime) -> datetime:
    """Kubernetes gives the time of an outside change in whole seconds."""
    return since.replace(microsecond=0) if row.source == OUTSIDE else since
