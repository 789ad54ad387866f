"""The one loader of still images: any supported file to upright 8-bit RGB."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from edge_detector.arrays import Pixels
from edge_detector.errors import InputError
from edge_detector.media.limits import MAX_PIXELS, check_size, open_file

# Named one by one: some of Pillow's other readers start outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000")

ImageSource = str | os.PathLike[str] | bytes | np.ndarray

_strict = threading.Lock()
pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def load_image(source: ImageSource) -> Pixels:
    """Return (height, width, 3) pixels from a path, a file's bytes or an RGB array."""
    if isinstance(source, np.ndarray):
        return _checked_array(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return _decode(io.BytesIO(source))
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"expected a path, bytes or an array, got {type(source).__name__}", "bad_input"
        )
    with open_file(source) as file:
        return _decode(file)


def _checked_array(array: np.ndarray) -> Pixels:
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or not array.size:
        raise InputError(
            f"expected uint8 RGB of shape (height, width, 3), got {array.dtype} {array.shape}",
            "bad_input",
        )
    check_size(array.shape[1], array.shape[0])
    return np.ascontiguousarray(array)


def _decode(file: BinaryIO) -> Pixels:
    if not file.read(1):
        raise InputError("the file is empty", "empty_file")
    try:
        with Image.open(file, formats=FORMATS) as image:
            check_size(*image.size)
            with _whole_files_only():
                image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return np.asarray(_to_rgb(image))
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError("not an image in a supported format", "unsupported_format") from error
    except Image.DecompressionBombError as error:
        raise InputError(str(error), "image_too_large") from error
    except Exception as error:  # Decoders raise many types on damaged data.
        cut = any(word in str(error).lower() for word in ("truncated", "end of file"))
        code = "truncated_file" if cut else "corrupt_file"
        raise InputError(f"cannot decode the image: {error}", code) from error


@contextmanager
def _whole_files_only() -> Iterator[None]:
    """Many programs tell Pillow to fill in what a cut file lacks, which must never be judged."""
    if not ImageFile.LOAD_TRUNCATED_IMAGES and not _strict.locked():
        yield
        return
    with _strict:
        lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
        try:
            yield
        finally:
            ImageFile.LOAD_TRUNCATED_IMAGES = lenient


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F":
        image = Image.fromarray((np.asarray(image).clip(0, 1) * 255).round().astype(np.uint8))
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, "CMYK", "RGB")
        image = transform.apply(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
