"""Turn a bundle's ONNX graphs into FP16 TensorRT engines, in `engines/` unless --out is given."""

import sys
from pathlib import Path

from edge_detector.cli.main import main

if __name__ == "__main__":
    sys.argv[1:1] = ["engines", "build", "--out", str(Path(__file__).parent.parent / "engines")]
    main()
