"""`edge-detect scan`."""

import logging
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from tqdm import tqdm

from edge_detector.cli import options
from edge_detector.cli.options import BackendName, FormatName, LandmarksName
from edge_detector.cli.output import (
    CSV_OUTCOME,
    CUE_COLUMNS,
    OUTCOME,
    Column,
    Printer,
    finish,
    printable,
)
from edge_detector.cues.fusion import CUES
from edge_detector.detector import Detector
from edge_detector.explanations import save_sheet
from edge_detector.results import FaceResult, Verdict
from edge_detector.scan import files

log = logging.getLogger(__name__)


def scan(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Images, videos, folders.")],
    backend: options.Backend = BackendName.auto,
    model: options.Model = None,
    output_format: options.Format = FormatName.table,
    landmarks: options.Landmarks = LandmarksName.bundle,
    predictor: options.Predictor = None,
    explain: options.Explain = False,
    sheets: options.Sheets = None,
    rule: options.RuleLimits = None,
    fail_on: options.FailOn = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Threads; all cores by default.")
    ] = None,
) -> None:
    """Screen files and folders: one record for each image or video."""
    counts: Counter[str] = Counter()
    with Detector(
        model,
        backend.value,
        landmarks=landmarks.value,
        predictor=predictor,
        explain=explain or bool(sheets),
        rule=rule,
    ) as detector:
        columns = *OUTCOME, *(CUE_COLUMNS if explain else ()), Column("faces", 5), Column("path")
        printer = Printer(
            output_format, columns, ("path", *CSV_OUTCOME, "faces", "model", "backend", *CUES)
        )
        found = files.scan(detector, paths, workers)
        for item in tqdm(found, unit=" files", disable=None, leave=False, delay=1):
            if isinstance(item, files.Skipped):
                counts["skipped"] += 1
                log.info("Skipped %s: not an image or a video", printable(item.path))
                continue
            counts[item.verdict.value] += 1
            record = item.to_dict()
            for number, face in enumerate(item.faces):
                record["faces"][number] |= _sheet(face, sheets, str(item.path), number + 1)
            printer.print(record)
            if item.verdict is Verdict.ERROR:
                log.warning("%s", printable(f"{item.path}: {item.message}"))
    summary = "".join(f", {count} {name}" for name, count in counts.most_common())
    log.info("%d %s%s", counts.total(), "file" if counts.total() == 1 else "files", summary)
    finish(counts, fail_on)


def _sheet(face: FaceResult, folder: Path | None, origin: str, number: int) -> dict[str, str]:
    return {"explanation": str(save_sheet(face, folder, origin, number))} if folder else {}
