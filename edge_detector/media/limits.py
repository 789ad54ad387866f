"""What every reader of pictures checks before it decodes."""

import os
import stat
from typing import BinaryIO

from edge_detector.errors import InputError

MAX_PIXELS = 256_000_000
"""Above a 200 MP phone photo. Larger images are refused from their header."""


def open_file(path: str | os.PathLike[str]) -> BinaryIO:
    """Open a regular file. A pipe or a device is refused, as reading one may never return."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError("not a regular file", "not_a_file")
        return open(path, "rb")
    except FileNotFoundError as error:
        raise InputError("no such file", "file_not_found") from error
    except (OSError, ValueError) as error:
        raise InputError(f"cannot open the file: {getattr(error, 'strerror', error)}") from error


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels",
            "image_too_large",
        )
