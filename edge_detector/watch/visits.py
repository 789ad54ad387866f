"""Watching a camera: one event for each visit."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from edge_detector.detector import Detector
from edge_detector.errors import EdgeDetectError
from edge_detector.following import Update
from edge_detector.media.videos import Frame
from edge_detector.results import SCHEMA, FaceResult, Verdict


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


def watch(detector: Detector, frames: Iterable[Frame], camera: str) -> Iterator[Event]:
    """A visit's event comes as soon as its verdict is settled and sure, or else when it ends.

    Visits that are under way when the camera fails or the program is interrupted get theirs too.
    """
    follower = detector.follower()
    told: set[int | None] = set()

    def events(updates: list[Update]) -> Iterator[Event]:
        for update in updates:
            face = update.face
            sure = update.settled and face.verdict is not Verdict.UNSURE
            if face.track not in told and (sure or update.ended):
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
