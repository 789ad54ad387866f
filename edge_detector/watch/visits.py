"""Watching a camera: one event for each visit."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from edge_detector.cues.pooling import FEWEST_FRAMES
from edge_detector.detector import Detector
from edge_detector.errors import EdgeDetectError
from edge_detector.following import Update
from edge_detector.media.videos import Frame
from edge_detector.results import SCHEMA, FaceResult, Verdict

PLAINLY_REAL = 0.25
PATIENCE = 12
"""Judged frames before a score between that and the threshold is told as `real`."""


@dataclass(frozen=True)
class Event:
    camera: str
    face: FaceResult
    model: str
    backend: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    time: datetime = field(default_factory=lambda: datetime.now(timezone.utc))

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "id": self.id,
            "time": self.time.isoformat(timespec="milliseconds"),
            "camera": self.camera,
            **self.face.to_dict(),
            "model": self.model,
            "backend": self.backend,
        }


def _worth_telling(update: Update) -> bool:
    face, frames = update.face, update.face.frames or 0
    if update.ended:  # A doubtful box that came and went was no visitor.
        return face.reason != "face_unclear" or frames >= FEWEST_FRAMES
    # A score that wavers around the threshold would otherwise count as real at its first dip.
    plainly_real = face.verdict is Verdict.REAL and (
        face.score < PLAINLY_REAL or frames >= PATIENCE
    )
    return update.settled and (plainly_real or face.verdict is Verdict.GENERATED)


def watch(detector: Detector, frames: Iterable[Frame], camera: str) -> Iterator[Event]:
    """A visit's event comes as soon as its verdict is settled and sure, or else when it ends.

    Visits that are under way when the camera fails or the program is interrupted get theirs too.
    """
    follower = detector.follower()
    told: set[int | None] = set()

    def events(updates: list[Update]) -> Iterator[Event]:
        for update in updates:
            face = update.face
            if face.track not in told and _worth_telling(update):
                told.add(face.track)
                yield Event(camera, face, detector.bundle.id, detector.backend.name)
            if update.ended:
                told.discard(face.track)

    try:
        for frame in frames:
            yield from events(follower.update(frame.pixels(), frame.time))
    except (EdgeDetectError, KeyboardInterrupt):
        yield from events(follower.finish())
        raise
    yield from events(follower.finish())
