"""A step's log. It keeps its end, which is where the cause of a failure is."""

from project.operations.models import LogChunk, Step
from project.storage import prepared

MAX_CHUNK_CHARACTERS = 32_000
KEPT_CHUNKS = 60
FILLED_CHARACTERS = 8000


def begin(step: Step, text: str) -> None:
    """For a step that has no log yet."""
    if (excess := len(text) - MAX_CHUNK_CHARACTERS) > 0:
        text = f"[{excess:,} characters left out]\n{text[excess:]}"
    prepared.insert([LogChunk(step=step, text=text)])


def extend(step: Step, text: str) -> None:
    """Fills the last chunk first, or a program that prints slowly would keep only a few lines."""
    last = LogChunk.objects.filter(step=step).last()
    if last and len(last.text) + len(text) < FILLED_CHARACTERS:
        LogChunk.objects.filter(id=last.id).update(text=f"{last.text}\n{text}")
    else:
        append(step, text)


def append(step: Step, text: str) -> None:
    begin(step, text)
    chunks = LogChunk.objects.filter(step=step)
    if too_old := chunks.order_by("-id").values_list("id", flat=True)[KEPT_CHUNKS : KEPT_CHUNKS + 1].first():
        chunks.filter(id__lte=too_old).delete()
