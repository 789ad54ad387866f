"""`edge-detect scan` and `edge-detect --camera`."""

import logging
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from tqdm import tqdm

from edge_detector.cli import options
from edge_detector.cli.options import BackendName, FormatName, LandmarksName
from edge_detector.cli.output import Column, Printer, printable
from edge_detector.cues.fusion import CUES
from edge_detector.detector import Detector
from edge_detector.explanations import save_sheet
from edge_detector.media.cameras import masked, open_camera
from edge_detector.results import FaceResult, Verdict
from edge_detector.scan import files
from edge_detector.watch.visits import watch

log = logging.getLogger(__name__)

FailOn = Annotated[
    list[Verdict] | None,
    typer.Option(help="Exit with 3 if this verdict comes up; may be repeated."),
]
OUTCOME = Column("verdict", 9), Column("score", 6, ".4f"), Column("reason", 18)
CUE_COLUMNS = [Column(name, len(name), ".3f") for name in CUES]
CSV_OUTCOME = "verdict", "score", "reason", "message"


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
    fail_on: FailOn = None,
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
    _exit(counts, fail_on)


def screen_camera(
    context: typer.Context,
    camera: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE",
            help="Screen a camera: 0, a /dev path, csi://0, rtsp://, http:// or a video file.",
        ),
    ] = None,
    backend: options.Backend = BackendName.auto,
    model: options.Model = None,
    output_format: options.Format = FormatName.table,
    landmarks: options.Landmarks = LandmarksName.bundle,
    predictor: options.Predictor = None,
    explain: options.Explain = False,
    sheets: options.Sheets = None,
    rule: options.RuleLimits = None,
    fail_on: FailOn = None,
) -> None:
    """Tell real faces from AI-generated ones, on the device."""
    if context.invoked_subcommand:
        return _refuse_options(context)
    if camera is None:
        context.fail("give --camera SOURCE or a command, such as scan")
    counts: Counter[str] = Counter()
    with Detector(
        model,
        backend.value,
        landmarks=landmarks.value,
        predictor=predictor,
        explain=explain or bool(sheets),
        rule=rule,
    ) as detector:
        frames = open_camera(camera)
        columns = (
            Column("time", 29),
            Column("track", 5),
            *OUTCOME,
            *(CUE_COLUMNS if explain else ()),
            Column("box"),
        )
        keys = "id", "time", "camera", "track", *CSV_OUTCOME, "box", "model", "backend", *CUES
        printer = Printer(output_format, columns, keys)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            for event in watch(detector, frames, masked(camera)):
                counts[event.face.verdict.value] += 1
                printer.print(event.to_dict() | _sheet(event.face, sheets, event.id, 1))
    _exit(counts, fail_on)


def _sheet(face: FaceResult, folder: Path | None, origin: str, number: int) -> dict[str, str]:
    return {"explanation": str(save_sheet(face, folder, origin, number))} if folder else {}


def _refuse_options(context: typer.Context) -> None:
    """The camera's options would be lost on a command, so they are refused before one."""
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if source and source.name == "COMMANDLINE":
            command = context.invoked_subcommand
            context.fail(
                f"{parameter.opts[0]} cannot come before `{command}`: see {command} --help"
            )


def _exit(counts: Counter[str], fail_on: list[Verdict] | None) -> None:
    if any(counts[verdict.value] for verdict in fail_on or ()):
        raise typer.Exit(3)
    raise typer.Exit(1 if counts["error"] else 0)
