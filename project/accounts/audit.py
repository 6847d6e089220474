from datetime import timedelta

from project.accounts.models import AuditEntry, User
from project.accounts.roles import Actor
from project.storage.transactions import storable, writing

# Anyone can fail to log in, so these entries must not fill the database or bury the others.
FAILED_LOGIN = "user.login-failed"
FAILED_LOGINS_KEPT = 1000
FAILED_LOGINS_JOINED_FOR = timedelta(minutes=10)


def record(actor: Actor, action: str, target: str, detail: str = "") -> None:
    """Call it inside the change's own transaction. Nothing here is encrypted, so it takes no values."""
    AuditEntry.objects.create(actor=actor.name, action=action, target=storable(target), detail=storable(detail))


def record_failed_login(typed_name: str) -> None:
    """A name that is nobody's is not kept, since it may be a password in the wrong field."""
    known = User.objects.filter(username__iexact=storable(typed_name.strip(), 200)).first()
    target = known.username if known else "an unknown name"
    failures = AuditEntry.objects.filter(action=FAILED_LOGIN)
    with writing() as now:
        if recent := failures.filter(target=target, at__gt=now - FAILED_LOGINS_JOINED_FOR).first():
            recent.detail = f"{int(recent.detail.split()[0]) + 1} attempts"
            recent.save(update_fields=["detail"])
            return
        AuditEntry.objects.create(actor="anonymous", action=FAILED_LOGIN, target=target, detail="1 attempt")
        failures.filter(id__in=list(failures.values_list("id", flat=True)[FAILED_LOGINS_KEPT:])).delete()
