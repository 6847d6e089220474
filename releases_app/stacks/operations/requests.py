"""What a rollout is asked, and what its steps note."""

import uuid

from project.operations.run import Run
from project.operations.stored import Memo, Request
from releases_app.stacks.desired.soaking import Soak


class RolloutRequest(Request):
    rollout: uuid.UUID  # the id of its row
    asked: str = ""  # the fingerprint of what was sent


class RolloutMemo(Memo):
    soak: Soak | None = None  # of the stage that is soaking
    not_undone: dict[str, str] = {}  # why, by the id of each placement


RolloutRun = Run[RolloutRequest, RolloutMemo]
