"""Running the pipeline over labelled pictures, and its figures per source."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge_detector.arrays import Array
from edge_detector.degradations import encode, rescale
from edge_detector.detector import Detector
from edge_detector.errors import InputError
from edge_detector.evaluation.metrics import auc, wilson_interval
from edge_detector.labelled import Labelled
from edge_detector.media.images import ImageSource, load_image
from edge_detector.parallel import map_batches
from edge_detector.results import Result, Verdict

Outcome = tuple[Labelled, Result]


@dataclass(frozen=True)
class Treatment:
    """What is done to every picture, of both classes alike, before it is screened."""

    side: int | None = None
    """Longer pictures are reduced to this many pixels."""
    kernel: str = "lanczos"
    jpeg: int | None = None

    def apply(self, item: Labelled) -> ImageSource:
        if not (self.side or self.jpeg):
            return item.path
        image = load_image(item.path)
        if self.side and self.side < max(image.shape[:2]):
            image = rescale(image, self.side / max(image.shape[:2]), self.kernel)
        return encode(image, "JPEG", quality=self.jpeg) if self.jpeg else image


def run(detector: Detector, items: Sequence[Labelled], treatment: Treatment) -> Iterator[Outcome]:
    def screen(item: Labelled) -> Outcome:
        try:
            return item, detector.analyze(treatment.apply(item))
        except InputError as error:
            return item, detector.failure(str(item.path), error)

    return map_batches(lambda batch: [screen(item) for item in batch], items, 8)


def per_source(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    """One row for each source and label. Every rate is over all of its pictures.

    `flagged` is the share called `generated`: caught for a generated source, false alarms for a
    real one. `auc` is the mean against each source of the other label, over pictures with a score.
    """
    groups: dict[tuple[bool, str], list[Result]] = defaultdict(list)
    for item, result in outcomes:
        groups[item.generated, item.source].append(result)
    scores = {key: _scores(results) for key, results in groups.items()}
    rows = []
    for (generated, source), results in sorted(groups.items()):
        own = scores[generated, source]
        others = [values for (label, _), values in scores.items() if label != generated]
        areas = [auc(other, own) if generated else auc(own, other) for other in others]
        known = [area for area in areas if area is not None]
        counts = Counter(result.verdict for result in results)
        low, high = wilson_interval(counts[Verdict.GENERATED], len(results))
        rates = (Verdict.REAL, Verdict.UNSURE, Verdict.NO_FACE, Verdict.ERROR)
        rows.append(
            {
                "source": source,
                "label": "generated" if generated else "real",
                "pictures": len(results),
                "flagged": counts[Verdict.GENERATED] / len(results),
                "flagged_low": low,
                "flagged_high": high,
                **{verdict.value: counts[verdict] / len(results) for verdict in rates},
                "auc": float(np.mean(known)) if known else None,
            }
        )
    return rows


def _scores(results: list[Result]) -> Array:
    return np.array([result.score for result in results if result.score is not None])
