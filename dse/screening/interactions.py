"""Interactions in a table that has too few runs to estimate them all.

Where interactions are only partly aliased, a sparse model can still be found (Hamada and Wu, 1992). The danger is
that among thousands of models one fits by chance, so each is charged for the number of models like it.
"""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from scipy import linalg, special

from dse.linear.least_squares import ols
from dse.linear.terms import Term
from dse.runs.observations import Observations
from dse.screening.contrasts import MAX_INFLATION, Model

#: The expected number of chance findings that is tolerated, for the model as a whole and for each interaction.
CHANCE = 0.02
#: Bounds the search's memory; a larger table is thinned.
_MAX_CELLS = 12_000_000
_MAX_INTERACTIONS = 30
#: The kind of a term that is a factor. An interaction's kind is how many of its two factors are in the model.
_FACTOR = 3


def find_interactions(model: Model, runs: Observations, shadowed: Collection[Term]) -> list[Term]:
    """Return the terms of a sparse model that holds a credible interaction, or nothing if there is none."""
    y = runs.means().y
    pairs = [Term.of(*pair) for pair in itertools.combinations(model.bases, 2)]
    terms = [*model.terms, *(pair for pair in pairs if pair not in shadowed and model.width(pair) <= len(y) / 4)]
    widths = np.array([model.width(term) for term in terms])
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[: max(_MAX_CELLS // widths.sum(), 200)])
    firsts = np.flatnonzero(runs.firsts)[rows]
    columns = np.empty((len(rows), widths.sum()), order="F")
    for term, stop, width in zip(terms, np.cumsum(widths), widths, strict=True):
        columns[:, stop - width : stop] = model.block(term)[firsts]
    columns -= columns.mean(axis=0)
    search = _Search(terms, widths, columns, y[rows] - y[rows].mean(), len(model.bases))
    chosen = search.prune(search.forward())
    credible = any(terms[i].degree > 1 for i in chosen) and search.log_chances(chosen) < math.log(CHANCE)
    return sorted(terms[i] for i in chosen) if credible else []


class _Search:
    """Forward selection among `terms`, of which the first `factors` are the factors.

    A model is a list of places in `terms`. Term i has `widths[i]` of the centred `columns`, from `starts[i]` on.
    """

    def __init__(
        self, terms: Sequence[Term], widths: np.ndarray, columns: np.ndarray, y: np.ndarray, factors: int
    ) -> None:
        self.terms, self.widths, self.columns, self.y, self.factors = terms, widths, columns, y, factors
        self.starts = np.cumsum(widths) - widths
        self.total = float(y @ y)
        self.floor = 1e-14 * self.total

    def _span(self, chosen: Sequence[int]) -> np.ndarray:
        return np.array([column for i in chosen for column in self.starts[i] + np.arange(self.widths[i])], dtype=int)

    def _kinds(self, chosen: Sequence[int]) -> tuple[list[int], list[int]]:
        """Return each term's kind, and the number of terms of each kind that there are to choose from."""
        mains = {self.terms[i].parts[0] for i in chosen if self.terms[i].degree == 1}
        kinds = [_FACTOR if self.terms[i].degree == 1 else len(mains & set(self.terms[i].parts)) for i in chosen]
        inside, outside = len(mains), self.factors - len(mains)
        return kinds, [math.comb(outside, 2), inside * outside, math.comb(inside, 2), self.factors]

    def _mimics_parents(self, candidate: int) -> bool:
        """Whether an interaction can pass for its own factors' effects, as where some pairs of levels were not run.

        It would take those effects for itself, and leave the factors looking idle.
        """
        term = self.terms[candidate]
        if term.degree == 1:
            return False
        parents = self._span([self.terms.index(Term.of(name)) for name in term.parts])
        angles = linalg.subspace_angles(self.columns[:, parents], self.columns[:, self._span([candidate])])
        return bool(np.sin(angles.min()) ** 2 < 1 / MAX_INFLATION)

    def _log_models(self, chosen: Sequence[int]) -> float:
        """The number of models of this shape, doubled for each term so that the shapes share one allowance."""
        kinds, pools = self._kinds(chosen)
        return sum(math.log(math.comb(pools[kind], n) * 2**n) for kind, n in Counter(kinds).items())

    def _log_p(self, left: float, before: float, added: int, used: int) -> float:
        """The logarithm of an F test's p-value, for columns that took the residual from `before` to `left`."""
        a, b = (len(self.y) - 1 - used) / 2, added / 2
        ratio = min(max(left, self.floor) / max(before, self.floor), 1)
        p = special.betainc(a, b, ratio)
        if p > 1e-280:
            return math.log(p)
        # The p-value would underflow, so take the leading term of its series.
        return a * math.log(ratio) + (b - 1) * math.log1p(-ratio) - math.log(a) - special.betaln(a, b)

    def log_chances(self, chosen: Sequence[int], left: float | None = None) -> float:
        """How many models of this shape would fit pure noise as well."""
        used = int(self.widths[list(chosen)].sum())
        left = self._drop_one(chosen)[0] if left is None else left
        return self._log_p(left, self.total, used, used) + self._log_models(chosen)

    def forward(self) -> list[int]:
        """Add the best term again and again, well past any threshold, and return the best model on the way."""
        # Gram-Schmidt: `basis` spans the model, `spare` is each column's sum of squares outside that span, and
        # `products` its product with the residual.
        residual, basis = self.y.copy(), np.empty((len(self.y), 0))
        norms = np.einsum("ij,ij->j", self.columns, self.columns)
        spare, products = norms.copy(), residual @ self.columns
        chosen: list[int] = []
        best: tuple[float, list[int]] = (math.inf, [])
        while len(chosen) < self.factors + _MAX_INTERACTIONS and (left := residual @ residual) > self.floor:
            fits = basis.shape[1] + self.widths <= 0.6 * len(self.y)
            fits &= np.logical_and.reduceat(spare > 0.05 * norms + 1e-12, self.starts)
            gains = np.add.reduceat(products**2 / np.maximum(spare, 1e-12), self.starts)
            mains = np.arange(len(gains)) < self.factors
            ranked = np.argsort(-(gains / self.widths / left).round(9), kind="stable")
            shortlist = [*ranked[(fits & mains)[ranked]][:3], *ranked[(fits & ~mains)[ranked]][:8]]
            if not shortlist:
                break
            pick = min(shortlist, key=lambda i: round(self.log_chances([*chosen, i], left - gains[i]), 6))
            block = self.columns[:, self._span([pick])]
            new, triangle = np.linalg.qr(block - basis @ (basis.T @ block))
            if np.abs(np.diag(triangle)).min() < 1e-6 or self._mimics_parents(pick):
                spare[self._span([pick])] = 0
                continue
            overlap, along = new.T @ self.columns, new.T @ residual
            residual, products, spare = residual - new @ along, products - along @ overlap, spare - (overlap**2).sum(0)
            basis, chosen = np.column_stack([basis, new]), [*chosen, int(pick)]
            best = min(best, (self.log_chances(chosen, residual @ residual), chosen))
        return best[1]

    def _drop_one(self, chosen: Sequence[int]) -> tuple[float, list[float]]:
        """Return the residual sum of squares, and what it would be without each term."""
        matrix = self.columns[:, self._span(chosen)]
        fitted = ols(matrix, self.y)
        inverse, beta, left = fitted.normalized_cov_params, fitted.params, float(fitted.ssr)
        spans = [
            slice(stop - self.widths[i], stop) for i, stop in zip(chosen, np.cumsum(self.widths[chosen]), strict=True)
        ]
        return left, [left + beta[span] @ np.linalg.solve(inverse[span, span], beta[span]) for span in spans]

    def prune(self, chosen: list[int]) -> list[int]:
        """Drop factors that explain nothing, and interactions that chance could explain, the weakest first."""
        while chosen:
            left, without = self._drop_one(chosen)
            kinds, pools = self._kinds(chosen)
            used = int(self.widths[chosen].sum())
            # A factor stays while its p-value is below a half. The three kinds of interaction share `CHANCE`.
            penalties = [2 if kind == _FACTOR else 3 * pools[kind] / CHANCE for kind in kinds]
            chances = [
                self._log_p(left, before, self.widths[i], used) + math.log(penalty)
                for i, before, penalty in zip(chosen, without, penalties, strict=True)
            ]
            if max(chances) < 0:
                break
            chosen = [i for i in chosen if i != chosen[int(np.argmax(chances))]]
        return chosen
