"""Who changed which of a module's settings, for pages and the API alike."""

from modules_app.lifecycle import inputs, journal
from modules_app.models import ConfigChange, Global
from modules_app.service import Section
from project.common import value_changes
from project.common.trees import mapping_at
from project.storage import keys
from project.web.authorship import Edit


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
