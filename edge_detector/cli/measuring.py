"""`edge-detect evaluate` and `edge-detect bench`."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer
from tqdm import tqdm

from edge_detector.cli import options
from edge_detector.cli.options import BackendName, FormatName, LandmarksName
from edge_detector.cli.output import Column, Printer, printable
from edge_detector.degradations import KERNELS
from edge_detector.detector import Detector
from edge_detector.errors import InferenceError, UnavailableError
from edge_detector.evaluation import report
from edge_detector.evaluation.timing import time_stages
from edge_detector.labelled import read_labelled, select
from edge_detector.results import Verdict
from edge_detector.runtime.bundle import Bundle
from edge_detector.runtime.selection import FASTEST_FIRST

log = logging.getLogger(__name__)


def evaluate(
    data: Annotated[
        Path, typer.Argument(help="A CSV list, or a folder with real/ and generated/.")
    ],
    split: Annotated[
        list[str] | None,
        typer.Option(help="Splits to use; test and unseen where the list has them."),
    ] = None,
    source: Annotated[
        list[str] | None, typer.Option(help="Only this source; may be repeated.")
    ] = None,
    reduce: Annotated[
        int | None,
        typer.Option(min=16, metavar="SIDE", help="First reduce longer pictures to this."),
    ] = None,
    kernel: Annotated[str, typer.Option(help=f"For --reduce: {', '.join(KERNELS)}.")] = "lanczos",
    jpeg: Annotated[
        int | None, typer.Option(min=1, max=100, metavar="QUALITY", help="Then save all as JPEG.")
    ] = None,
    backend: options.Backend = BackendName.auto,
    model: options.Model = None,
    output_format: options.Format = FormatName.table,
    landmarks: options.Landmarks = LandmarksName.bundle,
    predictor: options.Predictor = None,
) -> None:
    """Print caught, false alarms and AUC for each source of labelled pictures."""
    if kernel not in KERNELS:
        raise typer.BadParameter(f"choose from {', '.join(KERNELS)}", param_hint="--kernel")
    items = select(read_labelled(data), split or (), source or ())
    with Detector(model, backend.value, landmarks=landmarks.value, predictor=predictor) as detector:
        screened = report.run(detector, items, report.Treatment(reduce, kernel, jpeg))
        outcomes = list(tqdm(screened, total=len(items), disable=None, leave=False))
    rows = report.per_source(outcomes)
    if output_format is FormatName.table:
        rows = [row | _flagged_cells(row) for row in rows]
    columns = [
        Column("source", max(6, *(len(row["source"]) for row in rows))),
        Column("pictures", 8),
    ]
    columns += [Column("caught", 21), Column("false alarms", 21)]
    columns += [Column(key, 7, ".1%") for key in ("real", "unsure", "no_face", "error")]
    printer = Printer(output_format, [*columns, Column("auc", 6, ".4f")], list(rows[0]))
    for row in rows:
        printer.print(row)
    if failures := [(item, result) for item, result in outcomes if result.verdict is Verdict.ERROR]:
        for item, result in failures:
            log.warning("%s", printable(f"{item.path}: {result.message}"))
        raise typer.Exit(1)


def _flagged_cells(row: dict[str, Any]) -> dict[str, str]:
    text = f"{row['flagged']:.1%} ({100 * row['flagged_low']:.1f}-{100 * row['flagged_high']:.1f})"
    return {"caught" if row["label"] == "generated" else "false alarms": text}


def bench(
    backend: Annotated[
        BackendName, typer.Option(help="auto times each that works.")
    ] = BackendName.auto,
    model: options.Model = None,
    output_format: options.Format = FormatName.table,
    seconds: Annotated[float, typer.Option(min=0, help="For each kind of work.")] = 2.0,
) -> None:
    """Print milliseconds per stage, and frames per second on one thread."""
    stages = "decode", *Bundle(model).graphs, "rest"
    columns = [Column("backend", 8), Column("work", 16)]
    columns += [Column(f"{s}_ms", len(s) + 3, ".2f") for s in stages] + [Column("fps", 6, ".1f")]
    printer = Printer(output_format, columns)
    for name in FASTEST_FIRST if backend is BackendName.auto else [backend.value]:
        try:
            detector = Detector(model, name)
        except (UnavailableError, InferenceError) as error:
            if backend is not BackendName.auto:
                raise
            log.info("Not timed: %s", error)
            continue
        with detector:
            for timing in time_stages(detector, seconds):
                times = {f"{stage}_ms": time for stage, time in timing.milliseconds.items()}
                about = {"backend": name, "work": timing.work}
                printer.print(about | times | {"fps": timing.frames_per_second})
