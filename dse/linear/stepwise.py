"""Choosing a regression's terms, with heredity: a square or an interaction enters only with its factors."""

import itertools
import math
from collections.abc import Collection, Mapping

import numpy as np

from dse.linear.coding import Coding, blocks
from dse.linear.terms import Term
from dse.runs.observations import Observations

#: Interactions are sought among this many factors at most, and a selection looks at this many runs.
_MAX_INTERACTING, _MAX_RUNS = 40, 4000
#: The search goes this many steps past the best model, in case two terms help only together.
_PATIENCE = 5
#: The most columns in a model, and in one interaction of categories.
_MAX_COLUMNS, _MAX_PAIR_COLUMNS = 200, 16
#: A term is charged this many times the logarithm of the number of candidates like it, and an unlikely factor more.
#: Both values are heuristic.
_CHARGE, _UNLIKELY_CHARGE = 1.3, 2
#: A column with less than this share of its variance left unexplained by the model adds nothing to it.
_COLLINEAR = 1e-4


def select(
    runs: Observations, codes: Mapping[str, Coding], keep: Collection[str], unlikely: Collection[str]
) -> list[Term]:
    """Return the terms that minimise a corrected AIC, by forward then backward steps.

    The factors to `keep` always enter. One candidate among many fits by chance more easily, so each square,
    interaction and `unlikely` factor is also charged for the number of candidates like it.
    """
    runs = runs.means()
    if len(runs) > _MAX_RUNS:
        runs = runs.take(np.random.default_rng(0).permutation(len(runs)) < _MAX_RUNS)
    mains = [Term.of(name) for name in codes]
    squares = [Term.of(name, name) for name, coding in codes.items() if coding.curved]
    interacting = list(codes)
    if len(codes) > _MAX_INTERACTING:
        alone = _Stepwise(runs, codes, mains + squares, unlikely).run(keep)
        interacting = sorted(list(dict.fromkeys(term.parts[0] for term in alone))[:_MAX_INTERACTING])
    pairs = [
        Term.of(a, b)
        for a, b in itertools.combinations(interacting, 2)
        if codes[a].width * codes[b].width <= _MAX_PAIR_COLUMNS
    ]
    return sorted(_Stepwise(runs, codes, mains + squares + pairs, unlikely).run(keep))


class _Stepwise:
    """Stepwise regression by the sweep operator (Goodnight, 1979): a step is one update of the cross-products.

    `table` starts as the correlations of every term's columns, with the response last. Once the model's columns have
    been swept, it holds:

    - in its last cell, the share of the variance that is left unexplained;
    - for a column k outside the model, the residual's product with it at [-1, k] and its own unexplained variance at
      [k, k], so that adding it explains [-1, k]^2 / [k, k];
    - for the columns inside, their coefficients in the last row, and minus the inverse of X'X among them.
    """

    def __init__(
        self, runs: Observations, codes: Mapping[str, Coding], terms: list[Term], unlikely: Collection[str]
    ) -> None:
        pieces = blocks(codes, terms, runs.points)
        self.terms, self.runs = terms, len(runs)
        self.widths = np.array([piece.shape[1] for piece in pieces], dtype=int)
        self.starts = np.cumsum(self.widths) - self.widths
        data = np.column_stack([*pieces, runs.y])
        data -= data.mean(axis=0)
        data /= np.maximum(np.linalg.norm(data, axis=0), 1e-9)
        self.table = data.T @ data
        #: Row i marks term i and the factors that it needs.
        self.family = np.eye(len(terms), dtype=bool)
        position = {name: i for i, name in enumerate(codes)}
        for i, term in enumerate(terms):
            self.family[i, [position[name] for name in term.parts]] = True
        # The kinds are factors, unlikely factors, squares and interactions. A plain factor has no rivals.
        kinds = [(term.degree, len(term.factors), term.degree == 1 and term.parts[0] in unlikely) for term in terms]
        rivals = {kind: kinds.count(kind) for kind in set(kinds)} | {(1, 1, False): 1}
        self.charges = np.array([math.log(rivals[k]) * (_UNLIKELY_CHARGE if k[2] else _CHARGE) for k in kinds])
        self.inside = np.zeros(len(terms), dtype=bool)
        self.entered: list[int] = []

    def _score(self, left: np.ndarray, columns: np.ndarray, charges: np.ndarray) -> np.ndarray:
        """Return the corrected AIC of models that leave `left` of the variance, plus their charges. Lower is better."""
        # AIC keeps a sixth of the idle terms however many runs there are, so its price rises in a large table.
        price = max(2, math.log(self.runs) - 2.5)
        room = self.runs - columns - 2
        score = self.runs * np.log(np.maximum(left, 1e-13)) + price * (columns + 1) * self.runs / np.maximum(room, 0.5)
        return np.where((room >= -1) & (columns <= _MAX_COLUMNS), score + charges, np.inf).round(6)

    def _now(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the arguments of `_score` for the present model."""
        return self.table[-1, -1], self.widths @ self.inside, self.charges @ self.inside

    def _span(self, term: int) -> slice:
        return slice(self.starts[term], self.starts[term] + self.widths[term])

    def _toggle(self, term: int) -> bool:
        """Move a term in or out. Return False, changing nothing, if the model already holds its information."""
        span = self._span(term)
        if not self.inside[term] and np.linalg.eigvalsh(self.table[span, span])[0] < _COLLINEAR:
            return False
        for k in range(span.start, span.stop):
            pivot, row = self.table[k, k], self.table[k].copy()
            self.table -= np.outer(row, row / pivot)
            self.table[k] = self.table[:, k] = row / abs(pivot)
            self.table[k, k] = -1 / pivot
        self.inside[term] ^= True
        self.entered = [*self.entered, term] if self.inside[term] else [i for i in self.entered if i != term]
        return True

    def run(self, keep: Collection[str]) -> list[Term]:
        if not self.terms:
            return []
        forced = np.array([term.degree == 1 and term.parts[0] in keep for term in self.terms])
        for term in np.flatnonzero(forced).tolist():
            self._toggle(term)
        self._forward()
        self._backward(forced)
        return [self.terms[i] for i in self.entered]

    def _forward(self) -> None:
        """Add the best term with the factors that it needs, again and again, and go back to the best model seen."""
        best, size, idle = self._score(*self._now()), len(self.entered), 0
        barred = np.zeros(len(self.terms), dtype=bool)
        family = self.family.astype(float)
        while idle < _PATIENCE:
            left, columns, charges = self._now()
            variances = np.maximum(np.diag(self.table)[:-1], _COLLINEAR)
            gains = np.add.reduceat(self.table[-1, :-1] ** 2 / variances, self.starts)
            # Each of these is summed over the members of a term's family that are still outside.
            outside = np.column_stack([gains, self.widths, self.charges, barred]) * ~self.inside[:, None]
            gain, more_columns, more_charges, barred_members = (family @ outside).T
            scores = self._score(left - gain, columns + more_columns, charges + more_charges)
            scores[self.inside | (barred_members > 0)] = np.inf
            if not np.isfinite(scores.min()):
                break
            for term in np.flatnonzero(self.family[np.argmin(scores)] & ~self.inside).tolist():
                if not self._toggle(term):
                    barred[term] = True
                    break
            score = self._score(*self._now())
            if score < best:
                best, size, idle = score, len(self.entered), 0
            else:
                idle += 1
        for term in self.entered[size:][::-1]:
            self._toggle(term)

    def _backward(self, forced: np.ndarray) -> None:
        """Remove terms that no other needs, for as long as that lowers the score."""
        while True:
            left, columns, charges = self._now()
            leaves = np.flatnonzero(self.inside & ~forced & (self.family[self.inside].sum(axis=0) == 1))
            spans = map(self._span, leaves.tolist())
            losses = [self.table[-1, s] @ np.linalg.solve(-self.table[s, s], self.table[-1, s]) for s in spans]
            scores = self._score(left + np.array(losses), columns - self.widths[leaves], charges - self.charges[leaves])
            if not len(leaves) or scores.min() >= self._score(left, columns, charges):
                return
            self._toggle(leaves[np.argmin(scores)])
