"""Turn finished training runs into a bundle of ONNX graphs: `edge-detect export` as a script."""

import sys

from edge_detector.cli.main import main

if __name__ == "__main__":
    sys.argv[1:1] = ["export"]
    main()
