from datetime import datetime

from django.db.models import QuerySet
from ninja import Router, Schema
from ninja.pagination import paginate

from project.accounts import scopes
from project.live.models import Notice
from project.web.api import ApiRequest, Paging

router = Router(tags=["notices"])


class NoticeOut(Schema):
    level: str
    title: str
    detail: str
    since: datetime


@router.get("", response=list[NoticeOut])
@paginate(Paging)
@scopes.aware
def list_notices(request: ApiRequest) -> QuerySet[Notice]:
    """Standing problems that belong to no single module or release. Limited people get none."""
    return Notice.objects.none() if request.auth.is_limited else Notice.objects.all()
