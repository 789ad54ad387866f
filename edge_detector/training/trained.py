"""A finished network on disk: what `train` writes and `export` reads."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from edge_detector.errors import DataError
from edge_detector.networks.base import Network
from edge_detector.networks.registry import build_network
from edge_detector.storage import atomic_write

FILE_NAME = "trained.pt"


@dataclass(frozen=True)
class Trained:
    network: Network
    recipe: str
    sources: dict[str, int]
    """The number of training pictures from each source."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Entries of the manifest that belong to these weights, such as thresholds."""

    def save(self, folder: Path) -> None:
        """Kernels are rounded to FP16, as a bundle stores them at half the size."""
        weights = {
            name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
            for name, tensor in self.network.state_dict().items()
        }
        state = {"graph": self.network.graph, "config": self.network.config, "weights": weights}
        with atomic_write(folder / FILE_NAME) as file:
            about = {"recipe": self.recipe, "sources": self.sources, "settings": self.settings}
            torch.save(state | about, file)

    @classmethod
    def load(cls, folder: Path) -> "Trained":
        if not (folder / FILE_NAME).is_file():
            raise DataError(f"{folder} has no {FILE_NAME}: run `edge-detect train` to its end")
        state = torch.load(folder / FILE_NAME, map_location="cpu", weights_only=True)
        network = build_network(state["graph"], state["config"])
        network.load_state_dict(state["weights"])
        return cls(network.eval(), state["recipe"], state["sources"], state["settings"])
