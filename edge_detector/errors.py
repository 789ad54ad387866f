"""The errors that the package raises. Each has a stable code and a message for people."""

from collections.abc import Iterator
from contextlib import contextmanager


class EdgeDetectError(Exception):
    """Base class. `code` becomes the `reason` of an `error` record."""

    code = "internal_error"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class InputError(EdgeDetectError):
    """An image, a video or a camera could not be read."""

    code = "unreadable_file"


class DataError(EdgeDetectError):
    """A labelled list, a training folder or a checkpoint cannot be used."""

    code = "bad_data"


class BundleError(EdgeDetectError):
    """A model bundle is missing, damaged or of an unknown format."""

    code = "bad_bundle"


class UnavailableError(EdgeDetectError):
    """A back end or an optional part cannot run here. The message gives the remedy."""

    code = "unavailable"


class InferenceError(EdgeDetectError):
    """A network failed, or gave an answer that cannot be trusted."""

    code = "inference_failed"


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into an error that gives the install command."""
    try:
        yield
    except ImportError as error:
        raise UnavailableError(
            f"{purpose} needs the `{extra}` extra ({error}): "
            f'in a checkout of edge-detect, run pip install ".[{extra}]"'
        ) from error
