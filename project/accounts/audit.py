import re
from collections.abc import Sequence
from datetime import timedelta

from django.db.models import Q, QuerySet

from project.accounts.models import AuditEntry, User
from project.accounts.roles import Actor, Role
from project.common import moments
from project.common.targets import HOME_CLUSTER, Target
from project.live import feed
from project.storage.transactions import storable, writing

TOPIC = "audit"
MAX_WORDS = 10

# Anyone can fail to log in, so these entries must not fill the database or bury the others.
FAILED_LOGIN = "user.login-failed"
REFUSED_LOGIN = "user.login-refused"  # the provider knows them, but they have no access
FAILED_LOGINS_KEPT = 1000
FAILED_LOGINS_JOINED_FOR = timedelta(minutes=10)

REFUSED_CHANGE = "change.refused"
REFUSED_CHANGES_KEPT = 1000  # of each person or token, so that nobody can push out another's
_TIMES = re.compile(r" \((\d+) attempts\)$")
_IN_HOME_CLUSTER = ("module", "modules", "global", "shell-hooks", "dogus", "installations", "installation-templates")


def record(actor: Actor, action: str, target: str, detail: str = "") -> None:
    """Call it inside the change's own transaction. Nothing here is encrypted, so it takes no values."""
    AuditEntry.objects.create(actor=actor.name, action=action, target=storable(target), detail=storable(detail))
    feed.publish(TOPIC)


def access(role: str, scopes: Sequence[str]) -> str:
    return f"role {role}" + (f" in {', '.join(scopes)}" if scopes else "")


def record_failed_login(typed_name: str) -> None:
    """A name that is nobody's is not kept, since it may be a password in the wrong field."""
    known = User.objects.filter(username__iexact=storable(typed_name.strip(), 200)).first()
    record_refusal(FAILED_LOGIN, known.username if known else "an unknown name")


def record_refusal(action: str, target: str) -> None:
    failures = AuditEntry.objects.filter(action=action)
    with writing() as now:
        feed.publish(TOPIC)
        if recent := failures.filter(target=target, at__gt=now - FAILED_LOGINS_JOINED_FOR).first():
            recent.detail = f"{int(recent.detail.split()[0]) + 1} attempts"
            recent.save(update_fields=["detail"])
            return
        AuditEntry.objects.create(actor="anonymous", action=action, target=target, detail="1 attempt")
        failures.filter(id__in=list(failures.values_list("id", flat=True)[FAILED_LOGINS_KEPT:])).delete()


def record_refused_change(actor: Actor, target: str, detail: str) -> None:
    """A script that keeps trying adds to one entry."""
    theirs = AuditEntry.objects.filter(actor=actor.name, action=REFUSED_CHANGE)
    target, detail = storable(target, 400), storable(detail, 1000)
    with writing() as now:
        recent = theirs.filter(target=target, detail__startswith=detail, at__gt=now - FAILED_LOGINS_JOINED_FOR).first()
        if recent:
            times = _TIMES.search(recent.detail)
            theirs.filter(id=recent.id).update(detail=f"{detail} ({int(times[1]) + 1 if times else 2} attempts)")
            feed.publish(TOPIC)
            return
        record(actor, REFUSED_CHANGE, target, detail)
        theirs.filter(id__in=list(theirs.values_list("id", flat=True)[REFUSED_CHANGES_KEPT:])).delete()


def cluster_of(entry: AuditEntry) -> str:
    """It follows from the target, and is empty for what is in no cluster."""
    family, (kind, colon, rest) = entry.action.partition(".")[0], entry.target.partition(":")
    if family in ("user", "token", "repository", "chart", "registry") or (family, kind) == ("freeze", "everywhere"):
        return ""
    if family in ("cluster", "namespace", "freeze", "approval-rule") and not colon:
        return kind.partition("/")[0]
    if kind == "cluster":
        return rest
    return HOME_CLUSTER if kind in _IN_HOME_CLUSTER else Target.parse(entry.target).cluster


def search(
    actor: Actor, *, q: str = "", person: str = "", action: str = "", target: str = "", since: str = "", until: str = ""
) -> QuerySet[AuditEntry]:
    """`action` is a whole one such as `token.create`, or a family such as `token`."""
    actor.require(Role.ADMIN, "read the audit log")
    q, person, action, target = (storable(text).replace("\ufeff", "").strip() for text in (q, person, action, target))
    found = AuditEntry.objects.all()
    for word in q.split()[:MAX_WORDS]:
        found = found.filter(
            Q(actor__icontains=word) | Q(action__icontains=word) | Q(target__icontains=word) | Q(detail__icontains=word)
        )
    if person:
        found = found.filter(Q(actor__iexact=person) | Q(actor__istartswith=f"token:{person.removeprefix('token:')}#"))
    if action:
        found = found.filter(Q(action__iexact=action) | Q(action__istartswith=f"{action}."))
    if target:
        found = found.filter(_on(target))
    if earliest := moments.behind(since, "`since`"):
        found = found.filter(at__gte=earliest)
    if latest := moments.behind(until, "`until`"):
        found = found.filter(at__lt=latest)
    return found


def _on(target: str) -> Q:
    """`default/shop` also finds the dogus and installations there, whose targets name no cluster."""
    cluster, slash, path = target.partition("/")
    matches = Q(target__icontains=target)
    if slash and cluster.lower() == HOME_CLUSTER:
        matches |= Q(target__istartswith=f"dogu:{path}") | Q(target__istartswith=f"installation:{path}")
    return matches


def actions() -> list[str]:
    return list(AuditEntry.objects.order_by("action").values_list("action", flat=True).distinct())
