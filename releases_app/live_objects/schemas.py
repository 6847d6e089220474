from datetime import datetime

from ninja import Field, Schema


class NamedOut(Schema):
    api_version: str
    kind: str
    namespace: str
    name: str


class ObjectEventOut(Schema):
    kind: str
    name: str
    type: str
    reason: str
    message: str
    count: int
    last_seen: datetime


class PodLogOut(Schema):
    pod: str
    container: str
    previous: bool
    log: str
    truncated: bool = Field(description="Whether lines were left out to keep within the size limit.")
