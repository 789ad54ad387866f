import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from pictures import astronaut, hopper

from edge_detector import Detector
from edge_detector.runtime.bundle import SHIPPED

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("EDGE_DETECT_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def detector():
    with Detector(backend="cpu") as shared:
        yield shared


@pytest.fixture(scope="session")
def portrait():
    return astronaut()


@pytest.fixture(scope="session")
def second_portrait():
    return hopper()


@pytest.fixture
def bundle_copy(tmp_path):
    return Path(shutil.copytree(SHIPPED, tmp_path / "bundle"))


@pytest.fixture(scope="session")
def cli():
    """Runs the command in a process of its own; `.records` parses its JSON Lines."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "edge_detector", *map(os.fspath, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
        assert "Traceback" not in done.stderr, done.stderr
        done.records = [json.loads(x) for x in done.stdout.splitlines() if x.startswith("{")]
        return done

    return run
