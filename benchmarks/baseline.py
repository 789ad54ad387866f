"""The usual pipeline: OpenCV's YuNet, then a classifier in ONNX Runtime, in one process a core.

It is run by speed.py, and imports nothing of edge-detect:
baseline.py YUNET CLASSIFIER SEARCH_SIDE scan FOLDER | camera VIDEO MINIFASNET | serve PORT
"""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np
import onnxruntime

CORES = len(os.sched_getaffinity(0))


@cache
def session(path: str, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@cache
def yunet(threads: int) -> Any:
    cv2.setNumThreads(threads)
    return cv2.FaceDetectorYN.create(sys.argv[1], "", (160, 160), 0.6)


def screen(image: Any, threads: int = 1, minifasnet: str | None = None) -> list[float]:
    scale, finder = int(sys.argv[3]) / max(image.shape[:2]), yunet(threads)
    small = cv2.resize(image, None, fx=scale, fy=scale)
    finder.setInputSize(small.shape[1::-1])
    found, scores, classifier = finder.detect(small)[1], [], session(sys.argv[2], threads)
    pixels = classifier.get_inputs()[0]

    def blob(box: Any, grown: float, side: int) -> Any:
        centre, half = box[:2] + box[2:] / 2, box[2:].max() * grown / 2
        x0, y0, x1, y1 = np.r_[centre - half, centre + half].clip(0).astype(int)
        return cv2.dnn.blobFromImage(image[y0:y1, x0:x1], size=(side, side))

    for box in () if found is None else found[:, :4] / scale:
        face = blob(box, 1.2, pixels.shape[-1]) / np.float32(255)
        scores.append(classifier.run(None, {pixels.name: face})[0].item())
        if minifasnet:
            session(minifasnet, 1).run(None, {"near": blob(box, 2.7, 80), "far": blob(box, 4, 80)})
    return scores


def screen_bytes(data: bytes) -> list[float]:
    return screen(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))


def screen_video(path: str, every: int, threads: int, minifasnet: str | None) -> list[float]:
    video, scores, number = cv2.VideoCapture(path), [], 0
    while video.grab():
        scores += [] if number % every else screen(video.retrieve()[1], threads, minifasnet)
        number += 1
    return scores


def screen_file(path: Path) -> list[float]:
    video = path.suffix == ".mp4"  # Ten frames a second, as edge-detect takes.
    return screen_video(str(path), 3, CORES, None) if video else screen_bytes(path.read_bytes())


def serve(port: int) -> None:
    import asyncio

    import uvicorn
    from fastapi import FastAPI, Request

    app, pool = FastAPI(), ProcessPoolExecutor(CORES)

    @app.post("/v1/analyze")
    async def analyze(request: Request) -> list[float]:
        return await asyncio.wrap_future(pool.submit(screen_bytes, await request.body()))

    uvicorn.run(app, port=port, log_level="warning")


if __name__ == "__main__":
    command, target = sys.argv[4:6]
    if command == "serve":
        serve(int(target))
    elif command == "camera":
        print(len(screen_video(target, 1, CORES, sys.argv[6])))
    else:
        files = sorted(Path(target).iterdir())
        with multiprocessing.Pool(min(CORES, len(files))) as workers:
            for scores in workers.imap(screen_file, files, 1 + len(files) // 100):
                print(scores)
