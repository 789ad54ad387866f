"""Scoring located faces: crops, networks and fusion, with the bundle's settings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_detector.arrays import Array, Pixels, sigmoid
from edge_detector.cues.fusion import Cues, LearnedFusion, Term, Thresholds
from edge_detector.errors import BundleError
from edge_detector.faces.geometry import CropGeometry, face_crops
from edge_detector.faces.locator import Face
from edge_detector.faces.quality import flaw
from edge_detector.results import FaceResult, Verdict
from edge_detector.runtime.backend import Backend

NETWORK_CUES = ("global_local",)


@dataclass(frozen=True)
class Evidence:
    """What one sighting of a face shows, or the mean of several."""

    box: tuple[int, int, int, int]
    cues: Cues
    log_odds: float
    flaw: str | None


class Scorer:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        try:
            settings = backend.bundle.settings
            self.geometry = CropGeometry(**settings["geometry"])
            self.thresholds = Thresholds(**settings["thresholds"])
            terms = {name: Term(**term) for name, term in settings["fusion"]["terms"].items()}
            self.fusion = LearnedFusion(terms, settings["fusion"]["bias"])
        except (KeyError, TypeError) as error:
            raise BundleError(f"{backend.bundle.folder} has bad settings: {error!r}") from error

    def weigh(self, faces: Sequence[tuple[Pixels, Face]]) -> list[Evidence]:
        if not faces:
            return []
        crops = [face_crops(image, face.landmarks, self.geometry) for image, face in faces]
        whole, patches = map(np.stack, zip(*crops, strict=True))
        logits = self.backend.run("global_local", face=whole, patches=patches)["logit"][:, 0]
        every: list[Cues] = [{"global_local": logit} for logit in logits.tolist()]
        return [
            Evidence(
                clipped(face.box_xyxy, image), cues, self.fusion.log_odds(cues), flaw(image, face)
            )
            for (image, face), cues in zip(faces, every, strict=True)
        ]

    def judge(
        self, evidence: Evidence, track: int | None = None, frames: int | None = None
    ) -> FaceResult:
        score = float(sigmoid(evidence.log_odds))
        verdict, reason = self.thresholds.judge(score)
        if evidence.flaw:
            verdict, reason = Verdict.UNSURE, evidence.flaw
        cues = {
            name: float(sigmoid(value)) if name in NETWORK_CUES and value is not None else value
            for name, value in evidence.cues.items()
        }
        return FaceResult(evidence.box, verdict, score, reason, cues, track, frames)


def clipped(box_xyxy: Array, image: Pixels) -> tuple[int, int, int, int]:
    x0, y0, x1, y1 = box_xyxy.clip(0, image.shape[1::-1] * 2).round().astype(int).tolist()
    return x0, y0, x1, y1
