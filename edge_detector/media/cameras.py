"""Frames from what `--camera` names: a device, a stream address or a video file."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2

from edge_detector.errors import InputError
from edge_detector.media.videos import Frame, decode, read_video

TIMEOUT = 5.0
"""Seconds without a frame before a live source counts as lost."""
OPEN_TIMEOUT = 20.0
SCHEMES = ("rtsp", "rtsps", "http", "https")


def open_camera(source: str) -> Iterator[Frame]:
    """A file gives every frame and ends. A live source gives only its newest, and never ends."""
    scheme = source.partition("://")[0].lower() if "://" in source else ""
    if scheme in SCHEMES:
        return newest(_stream(source), masked(source))
    if scheme == "csi":
        return newest(_device(_csi_pipeline(source), cv2.CAP_GSTREAMER, source), source)
    if scheme:
        raise InputError(f"unknown kind of camera {scheme}://; use csi, {', '.join(SCHEMES)}")
    if source.isdecimal():
        return newest(_device(int(source), cv2.CAP_ANY, source), source)
    if Path(source).is_char_device():
        return newest(_device(str(Path(source).resolve()), cv2.CAP_V4L2, source), source)
    return read_video(source)


def masked(source: str) -> str:
    """The address without its user, password or query, any of which may be a secret."""
    if "://" not in source:
        return source
    scheme, _, rest = source.partition("://")
    # An @ after a ? may end a password, or lie in the query: then neither side is safe to show.
    before, _, place = rest.rpartition("@")
    if re.search(r"/.*[?&;=]", before):
        return f"{scheme}://"
    return f"{scheme}://" + re.split(r"(?i)[?&;]|(?:user|pass|pwd|token|key)\w*=", place)[0]


def newest(frames: Iterator[Frame], name: str) -> Iterator[Frame]:
    """Read `frames` on a thread, and drop those that the consumer is too slow for."""
    arrived, stop = threading.Condition(), threading.Event()
    latest: list[Frame | Exception] = []

    def offer(item: Frame | Exception) -> None:
        with arrived:
            latest[:] = [item]
            arrived.notify()

    def read() -> None:
        try:
            for frame in frames:
                if stop.is_set():
                    return
                offer(Frame(time.monotonic(), frame.pixels))
            offer(InputError(f"camera {name} stopped sending frames", "camera_lost"))
        except Exception as error:
            offer(error)
        finally:
            getattr(frames, "close", int)()

    reader = threading.Thread(target=read, name="camera", daemon=True)
    reader.start()
    patience = OPEN_TIMEOUT
    try:
        while True:
            with arrived:
                if not arrived.wait_for(lambda: latest, patience):
                    raise InputError(
                        f"camera {name} sent no frame for {patience:g} s", "camera_lost"
                    )
                item, patience = latest.pop(), TIMEOUT
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        stop.set()
        reader.join(1)


def _device(device: int | str, api: int, name: str) -> Iterator[Frame]:
    capture = cv2.VideoCapture(device, api)
    try:
        if not capture.isOpened():
            raise InputError(
                f"cannot open camera {name}: check that it is plugged in, that no other program "
                "holds it, and that this user is in the `video` group",
                "camera_unavailable",
            )
        if api != cv2.CAP_GSTREAMER:
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, 1280)
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, 720)
        while (read := capture.read())[0]:
            yield Frame(0, partial(cv2.cvtColor, read[1], cv2.COLOR_BGR2RGB))
    finally:
        capture.release()


def _csi_pipeline(source: str) -> str:
    sensor = source.partition("://")[2]
    if not sensor.isdecimal():
        raise InputError(f"{source} names no sensor: use csi://0 or csi://1", "camera_unavailable")
    if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        raise InputError(
            "a CSI camera needs JetPack's OpenCV, which has GStreamer: uninstall the "
            "opencv-python wheels, and make the environment with --system-site-packages",
            "camera_unavailable",
        )
    return (
        f"nvarguscamerasrc sensor-id={sensor} ! video/x-raw(memory:NVMM),width=1280,height=720,"
        "framerate=30/1 ! nvvidconv ! video/x-raw,format=BGRx ! videoconvert ! "
        "video/x-raw,format=BGR ! appsink drop=true max-buffers=1"
    )


def _stream(address: str) -> Iterator[Frame]:
    import av

    options = {"rtsp_transport": "tcp", "protocol_whitelist": "rtsp,rtsps,rtp,http,https,tcp,tls"}
    try:
        with closing(av.open(address, "r", options=options, timeout=TIMEOUT)) as container:
            yield from decode(container)
    except av.FFmpegError as error:
        # The error's own text has the address, password and all.
        message = f"cannot read camera {masked(address)}: {error.strerror}"
        raise InputError(message, "camera_unavailable") from None
