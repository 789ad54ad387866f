"""The recipes `default` and `chen2022`: ArcFace feature learning, then softmax classification."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from edge_detector.arrays import Array, sigmoid
from edge_detector.cues.fusion import Calibrated, Thresholds
from edge_detector.evaluation.calibration import FALSE_ALARMS, fit_logistic, threshold_for
from edge_detector.faces.geometry import CropGeometry, face_crops
from edge_detector.networks.global_local import GlobalLocal
from edge_detector.training.arcface import ArcFace
from edge_detector.training.histories import degrade
from edge_detector.training.loop import Batch, Run, Sample, Stage, fit
from edge_detector.training.portraits import Portrait, Portraits
from edge_detector.training.start import Start
from edge_detector.training.trained import Trained


@dataclass(frozen=True)
class Design:
    network: dict[str, Any]
    geometry: CropGeometry
    arcface_share: float
    learning_rate: float
    weight_decay: float
    label_smoothing: float


DESIGNS = {
    "chen2022": Design({}, CropGeometry(), 0.25, 1e-3, 0.0, 0.0),
    "default": Design(
        {
            "trunk": "mobilenetv3_large_100.ra_in1k",
            "local_widths": (16, 16, 32, 64),
            "local_kernel": 3,
        },
        CropGeometry(face_size=160, patch_size=40),
        arcface_share=0.08,
        learning_rate=8e-4,
        weight_decay=0.05,
        label_smoothing=0.02,
    ),
}


def train_classifier(
    recipe: str, train: Portraits, validation: Portraits, run: Run, start: Start
) -> Trained:
    design = DESIGNS[recipe]
    geometry = (
        CropGeometry(**start.bundle.settings["geometry"]) if start.bundle else design.geometry
    )
    size = geometry.face_size
    network = start.network(GlobalLocal, **design.network, face_size=size)
    arcface = ArcFace(network.channels * (size // 32) ** 2)

    def feature_loss(batch: Batch) -> Tensor:
        loss: Tensor = arcface(network.features(batch["face"], batch["patches"]), batch["label"])
        return loss

    def softmax_loss(batch: Batch) -> Tensor:
        logits = network.classifier(network.features(batch["face"], batch["patches"])).float()
        return functional.cross_entropy(
            logits, batch["label"], label_smoothing=design.label_smoothing
        )

    def draw(random: Generator) -> Sample:
        return crops_of(train.draw(random), geometry, random)

    rate, decay = start.rate(design.learning_rate), design.weight_decay
    arcface_share = 0 if start.bundle else design.arcface_share  # A bundle has its features.
    fit(
        nn.ModuleDict({"network": network, "arcface": arcface}),
        [
            Stage("ArcFace", arcface_share, rate, draw, feature_loss, decay),
            Stage("softmax", 1 - arcface_share, rate, draw, softmax_loss, decay),
        ],
        run,
        start.identity(recipe, train.fingerprint()),
    )
    logits = validation_logits(network, validation, geometry, run)
    settings = {"geometry": asdict(geometry)} | _calibrate(logits, validation)
    return start.finished(network, recipe, train.sources, **settings)


def crops_of(portrait: Portrait, geometry: CropGeometry, random: Generator | None) -> Sample:
    """The pipeline's own crops; with `random`, of a degraded and perhaps mirrored picture."""
    image, landmarks = portrait.load()
    if random:
        image, landmarks = degrade(image, landmarks, random)
    face, patches = face_crops(image, landmarks, geometry)
    if random and random.random() < 0.5:
        face, patches = face[:, ::-1], patches[:, :, ::-1]
    return {"face": face, "patches": patches, "label": np.array(int(portrait.item.generated))}


def validation_logits(
    network: GlobalLocal, portraits: Portraits, geometry: CropGeometry, run: Run
) -> Array:
    """Every other face is degraded, so that the calibration holds for pictures from the web."""
    logits = []
    for start in tqdm(range(0, len(portraits.all), 32), "Calibrating", mininterval=2):
        samples = [
            crops_of(portrait, geometry, np.random.default_rng(index) if index % 2 else None)
            for index, portrait in enumerate(portraits.all[start : start + 32], start)
        ]
        inputs = (np.stack([sample[key] for sample in samples]) for key in ("face", "patches"))
        with torch.inference_mode():
            logits += network(*(torch.from_numpy(x).to(run.device) for x in inputs))[:, 0].tolist()
    return np.array(logits)


def _calibrate(logits: Array, portraits: Portraits) -> dict[str, Any]:
    (weight,), bias = fit_logistic(logits[:, None], portraits.generated, portraits.weights)
    real = ~portraits.generated
    scores = sigmoid(weight * logits[real] + bias)
    threshold = max(0.5, threshold_for(scores, portraits.weights[real], FALSE_ALARMS))
    calibration = Calibrated(float(weight), bias, Thresholds(0.5, threshold))
    return {"calibration": asdict(calibration), "fusion": None}
