"""Choosing a back end. Each is imported only when it is tried."""

import ctypes
import logging
import sys

from edge_detector.errors import BundleError, EdgeDetectError, UnavailableError, needs_extra
from edge_detector.runtime.backend import Backend
from edge_detector.runtime.bundle import Bundle

log = logging.getLogger(__name__)

FASTEST_FIRST = ("tensorrt", "torch", "cpu")


def open_backend(name: str, bundle: Bundle) -> Backend:
    """The back end `name`, or for `auto` the fastest that works. A named one never falls back."""
    if name != "auto":
        return _open(name, bundle)
    for candidate in FASTEST_FIRST[:-1] if has_cuda_driver() else ():
        try:
            return _open(candidate, bundle)
        except BundleError:
            raise
        except EdgeDetectError as error:
            log.warning("Not using %s: %s", candidate, error)
    return _open("cpu", bundle)


def has_cuda_driver() -> bool:
    """Quick, where importing PyTorch or TensorRT to find no GPU takes seconds."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _open(name: str, bundle: Bundle) -> Backend:
    if name not in FASTEST_FIRST:
        raise UnavailableError(f"no back end {name!r}: choose auto, {', '.join(FASTEST_FIRST)}")
    if name == "cpu":
        from edge_detector.runtime.cpu import CpuBackend

        return CpuBackend(bundle)
    if not has_cuda_driver():
        raise UnavailableError(
            f"the {name} back end needs an NVIDIA GPU, and no NVIDIA driver was found: "
            "install the driver, or use --backend cpu"
        )
    try:
        if name == "tensorrt":
            from edge_detector.runtime.tensorrt_backend import TensorRTBackend

            return TensorRTBackend(bundle)
        with needs_extra("train", "the torch back end"):
            from edge_detector.runtime.torch_backend import TorchBackend
        return TorchBackend(bundle)
    except EdgeDetectError:
        raise
    except Exception as error:  # A broken CUDA install fails in many ways.
        raise UnavailableError(
            f"the {name} back end did not start ({error!r}): mend its install, or use --backend cpu"
        ) from error
