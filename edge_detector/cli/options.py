"""Options that several commands share."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer


class BackendName(str, Enum):
    auto = "auto"
    tensorrt = "tensorrt"
    torch = "torch"
    cpu = "cpu"


class FormatName(str, Enum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"


class LandmarksName(str, Enum):
    bundle = "bundle"
    dlib = "dlib"


Backend = Annotated[BackendName, typer.Option(help="auto takes the fastest that works.")]
Format = Annotated[FormatName, typer.Option("--format", help="How results are printed.")]
Model = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A model bundle, in place of the shipped one.")
]
Landmarks = Annotated[
    LandmarksName, typer.Option(help="Locate faces with the bundle's networks, or with dlib.")
]
Predictor = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="dlib's 68-point predictor; Debian's by default."),
]
