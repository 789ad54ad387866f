"""Scanning files and folders, so that every file is accounted for."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from edge_detector.detector import Detector
from edge_detector.errors import InputError
from edge_detector.media.kinds import media_kind
from edge_detector.results import Result


@dataclass(frozen=True)
class Skipped:
    """A file that is no image or video, by its ending or its content."""

    path: str


@dataclass(frozen=True)
class Unlisted:
    """A folder that could not be listed."""

    path: str
    error: InputError


def walk(paths: Iterable[str]) -> Iterator[str | Skipped | Unlisted]:
    """The files to screen, sorted within each folder. Links are followed; no folder comes twice."""
    visited: set[tuple[int, int]] = set()
    stack = list(paths)[::-1]
    named = set(stack)
    while stack:
        path = stack.pop()
        if not os.path.isdir(path):
            missing = path in named and not os.path.exists(path)
            yield path if missing or media_kind(path) else Skipped(path)
            continue
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) not in visited:
                visited.add((status.st_dev, status.st_ino))
                stack += [os.path.join(path, name) for name in sorted(os.listdir(path))[::-1]]
        except OSError as error:
            message = f"cannot list the folder: {error.strerror}"
            yield Unlisted(path, InputError(message, "unreadable_folder"))


def scan(
    detector: Detector, paths: Iterable[str], workers: int | None = None
) -> Iterator[Result | Skipped]:
    aside: deque[Result | Skipped] = deque()

    def media() -> Iterator[str]:
        for item in walk(paths):
            if isinstance(item, str):
                yield item
            elif isinstance(item, Unlisted):
                aside.append(detector.failure(item.path, item.error))
            else:
                aside.append(item)

    for result in detector.analyze_many(media(), workers):
        while aside:
            yield aside.popleft()
        yield result
    yield from aside
