"""From a face's cues to its score, and from a score to a verdict."""

from dataclasses import dataclass

from edge_detector.results import Verdict

Cues = dict[str, float | None]
"""Each cue's raw value, or None where it abstains. The networks' cues are log-odds here."""


@dataclass(frozen=True)
class Thresholds:
    real: float = 0.5
    generated: float = 0.5

    def judge(self, score: float) -> tuple[Verdict, str | None]:
        if score >= self.generated:
            return Verdict.GENERATED, None
        return (Verdict.REAL, None) if score < self.real else (Verdict.UNSURE, "inconclusive")


@dataclass(frozen=True)
class Term:
    """A cue's part in the learned fusion: `weight * (cue - centre)`, and nothing if it abstains."""

    weight: float
    centre: float = 0.0


@dataclass(frozen=True)
class LearnedFusion:
    terms: dict[str, Term]
    bias: float

    def log_odds(self, cues: Cues) -> float:
        return self.bias + sum(
            term.weight * (value - term.centre)
            for name, term in self.terms.items()
            if (value := cues.get(name)) is not None
        )
