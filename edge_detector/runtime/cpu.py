"""The `cpu` back end: ONNX Runtime."""

import os
from typing import Any

from edge_detector.runtime.backend import Backend
from edge_detector.runtime.bundle import Bundle, Graph, Tensors, graph_file

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, at the import.

import onnxruntime


def open_session(model: bytes) -> Any:
    """A session on one thread: the graphs are small, so cores are better spent on more pictures."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It would keep a plan for each shape that it has seen.
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_session(session: Any, graph: Graph, inputs: Tensors) -> Tensors:
    return dict(zip(graph.outputs, session.run(list(graph.outputs), inputs), strict=True))


class CpuBackend(Backend):
    name = "cpu"
    precision = "fp32"

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self._sessions = {}
        for name, graph in bundle.graphs.items():
            self._sessions[name] = open_session(bundle.read(graph_file(name, "fp32")))
            self.verify(graph)

    def execute(self, graph: Graph, inputs: Tensors) -> Tensors:
        session = self._sessions[graph.name]
        return run_session(session, graph, inputs)

    def close(self) -> None:
        self._sessions.clear()
