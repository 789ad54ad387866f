"""The `edge-detect` command."""

import io
import logging
import sys

import typer

from edge_detector.cli import bench, evaluating, models, screening
from edge_detector.cli.output import printable
from edge_detector.errors import EdgeDetectError, InferenceError, InputError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)
app.callback(invoke_without_command=True)(screening.screen_camera)
for command in (
    screening.scan,
    evaluating.evaluate,
    evaluating.calibrate,
    bench.bench,
    models.train,
    models.export,
):
    app.command()(command)
engines = typer.Typer(help="TensorRT engines.", no_args_is_help=True)
engines.command("build")(models.engines_build)
app.add_typer(engines, name="engines")


def main() -> None:
    log = logging.getLogger("edge_detector")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="edge-detect")
    except (EdgeDetectError, OSError) as error:
        log.error("Error: %s", printable(str(error)))
        sys.exit(1 if isinstance(error, InputError | InferenceError | OSError) else 2)
