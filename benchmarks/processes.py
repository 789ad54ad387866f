"""Running and measuring whole processes, for the benchmarks."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import psutil

PRODUCT = sys.executable, "-m", "edge_detector"


@dataclass(frozen=True)
class Measured:
    seconds: float
    lines: list[str]
    log: str
    memory: list[float]
    """Megabytes over time, where that was asked for."""


def megabytes(process: int) -> float:
    """Of a process and its children, with the pages that they share counted once (PSS)."""
    total = 0
    with suppress(psutil.Error):
        for member in (parent := psutil.Process(process), *parent.children(recursive=True)):
            total += member.memory_full_info().pss
    return total / 1e6


def run(*command: object, memory_every: float | None = None) -> Measured:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        started, memory = time.perf_counter(), []
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=log)
        while process.returncode is None:
            try:
                process.wait(memory_every)
            except subprocess.TimeoutExpired:
                memory.append(megabytes(process.pid))
        seconds = time.perf_counter() - started
        out.seek(0)
        log.seek(0)
        measured = Measured(seconds, out.read().splitlines(), log.read(), memory)
    if process.returncode > 1 or "Traceback" in measured.log:
        raise RuntimeError(measured.log)
    return measured


@contextmanager
def serving(*command: object) -> Iterator[tuple[int, int]]:
    """The port, which is added to `command`, and the process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*map(str, command), str(port)], start_new_session=True) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield port, process.pid
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def post_all(port: int, files: Sequence[Path], clients: int) -> list[tuple[int, bytes]]:
    """Each file's status and answer, in order."""

    def client(number: int) -> list[tuple[int, bytes]]:
        connection, answers = HTTPConnection("127.0.0.1", port), []
        for path in files[number::clients]:
            connection.request("POST", "/v1/analyze", path.read_bytes())
            answers.append(((answer := connection.getresponse()).status, answer.read()))
        return answers

    with ThreadPoolExecutor(clients) as pool:
        shares = list(pool.map(client, range(clients)))
    return [shares[index % clients][index // clients] for index in range(len(files))]
