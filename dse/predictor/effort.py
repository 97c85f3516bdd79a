"""How much work goes into a fit, and into reading answers off it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    """`docs/sharing.md` says what the brief one saves and costs."""

    #: The share of the usual steps of sampling, and the most draws that are kept from them.
    steps: float
    draws: int
    #: Pairs get features among this many factors at most.
    paired: int
    #: The folds of cross-validation. They are few because each is a whole fit.
    folds: int
    #: The share of the usual random points over which effects and shares are averaged.
    points: float


FULL = Effort(steps=1.0, draws=28, paired=10, folds=5, points=1.0)
#: For one of very many fits.
BRIEF = Effort(steps=0.4, draws=5, paired=6, folds=3, points=0.35)
