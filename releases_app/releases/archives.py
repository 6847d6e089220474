import base64
import hashlib

from project.storage.transactions import writing
from releases_app.helm import charts
from releases_app.releases.models import ChartArchive


def keep(archive: bytes) -> str:
    """Returns its digest. What is not a chart is refused."""
    charts.unpack(archive, "The download")
    digest = hashlib.sha256(archive).hexdigest()[:40]
    with writing():
        ChartArchive.objects.get_or_create(digest=digest, defaults={"content": base64.b64encode(archive).decode()})
    return digest


def find(digest: str) -> charts.Chart | None:
    kept = ChartArchive.objects.filter(digest=digest).first()
    return charts.unpack(base64.b64decode(kept.content), "The kept chart") if kept else None
