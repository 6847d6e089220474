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
    stopped_at: str = ""  # the `request_id` of the attempt that ended because someone cancelled a child
    undone_to: int | None = None  # the `turn` of the last placement that the clean-up has dealt with
    not_undone: list[str] = []
    left_running: list[str] = []  # sentences on hooks


RolloutRun = Run[RolloutRequest, RolloutMemo]
