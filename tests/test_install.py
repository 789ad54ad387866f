"""The package as users get it: installed, outside the checkout, without PyTorch."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pictures import head, save, walking, write_clip

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, text=True, stdout=subprocess.PIPE, **options
    ).stdout


@pytest.mark.skipif(not os.environ.get("CI"), reason="installs from the network; set CI=true")
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_both_commands(tmp_path, way):
    if way == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
        (target,) = tmp_path.glob("*.whl")
    else:
        target = f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "venv", tmp_path / "env")
    tools = tmp_path / "env" / "bin"
    run(tools / "pip", "install", "--quiet", "--no-compile", target)
    assert "torch" not in run(tools / "pip", "list")
    save(head(), tmp_path / "a.jpg")
    write_clip(tmp_path / "a.mp4", walking(head(), 15))
    for arguments in (["scan", "a.jpg"], ["--camera", "a.mp4"]):
        record = json.loads(
            run(tools / "edge-detect", *arguments, "--format", "jsonl", cwd=tmp_path)
        )
        assert 0 < record["score"] < 1
    training = subprocess.run(
        [tools / "edge-detect", "train", "."], capture_output=True, text=True, cwd=tmp_path
    )
    assert (training.returncode, '".[train]"' in training.stderr) == (2, True)
    shutil.rmtree(tmp_path / "env")


def test_the_export_scripts_are_the_commands(tmp_path):
    assert "RUN..." in run(sys.executable, ROOT / "export/to_onnx.py", "--help")
    pytest.importorskip("tensorrt_rtx")
    paths = run(sys.executable, ROOT / "export/to_engines.py", "--out", tmp_path).split()
    assert sorted(paths) == sorted(map(str, tmp_path.glob("*.engine"))) != []
