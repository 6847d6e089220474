from project.accounts.models import AuditEntry
from project.accounts.roles import Actor
from project.storage.transactions import storable


def record(actor: Actor, action: str, target: str, detail: str = "") -> None:
    """Call it inside the change's own transaction. Nothing here is encrypted, so it takes no values."""
    AuditEntry.objects.create(actor=actor.name, action=action, target=storable(target), detail=storable(detail))
