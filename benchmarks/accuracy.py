"""AUC through `edge-detect scan`, for the pairs of sources in docs/model-card.md.

The large sources are first written out reduced alike, as their sizes and formats differ.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import typer

from edge_detector.arrays import Array
from edge_detector.degradations import encode, rescale
from edge_detector.evaluation.metrics import auc
from edge_detector.labelled import read_labelled
from edge_detector.media.images import load_image

SHARP = "ffhq-1024", "stock", "celeba-hq", "london", "selfies"
REDUCTIONS = ("lanczos", 90), ("aliased-linear", 95)


def scores(paths: Sequence[Path], model: Path | None) -> Array:
    """A picture in which no face is found scores 0."""
    command = [sys.executable, "-m", "edge_detector", "scan", "--format", "jsonl"]
    command += ["--model", str(model)] if model else []
    lines = subprocess.check_output([*command, *map(str, paths)], stderr=subprocess.DEVNULL)
    return np.array([json.loads(line)["score"] or 0 for line in lines.splitlines()])


def reduced_scores(paths: Sequence[Path], kernel: str, quality: int, model: Path | None) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        for number, path in enumerate(paths):
            image = load_image(path)
            small = rescale(image, 256 / max(image.shape[:2]), kernel)
            Path(folder, f"{number}.jpg").write_bytes(encode(small, "JPEG", quality=quality))
        return scores([Path(folder)], model)


def main(listing: Path, split: str = "test", model: Path | None = None) -> None:
    """LISTING is the corpus's generated.csv."""
    items = [item for item in read_labelled(listing) if item.split == split]

    def paths(*sources: str) -> list[Path]:
        return [item.path for item in items if item.source in sources]

    def show(name: str, real: Array, generated: Array) -> None:
        print(f"| {name} | {len(real)}, {len(generated)} | {auc(real, generated):.3f} |")

    show("`ffhq`, `stylegan`", scores(paths("ffhq"), model), scores(paths("stylegan"), model))
    for kernel, quality in REDUCTIONS:
        pair = (
            reduced_scores(p, kernel, quality, model) for p in (paths(*SHARP), paths("stylegan2"))
        )
        show(f"Sharp, `stylegan2`; 256 px by `{kernel}`, JPEG {quality}", *pair)


if __name__ == "__main__":
    typer.run(main)
