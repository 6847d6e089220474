from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from django.utils import timezone

from project.accounts.models import User


def end_all(user: User) -> None:
    """Django only ignores the sessions of someone who is deactivated, so a reactivation would bring them back."""
    current = Session.objects.filter(expire_date__gt=timezone.now())
    theirs = [each.pk for each in current.iterator() if each.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=theirs).delete()
