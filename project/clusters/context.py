from typing import Any

from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject

from project.clusters import access
from project.clusters.models import DEFAULT


def default_cluster(request: HttpRequest) -> dict[str, Any]:
    return {"default_cluster": SimpleLazyObject(lambda: access.get(DEFAULT))}
