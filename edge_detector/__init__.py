"""Tell real faces from AI-generated ones, on the device."""

from edge_detector.cues.fusion import Rule
from edge_detector.detector import Detector
from edge_detector.errors import EdgeDetectError
from edge_detector.results import FaceResult, Result, Verdict

__all__ = ["Detector", "EdgeDetectError", "FaceResult", "Result", "Rule", "Verdict"]
