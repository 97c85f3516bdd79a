"""What a column looks like, going by its name and its own values."""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from dse.names import fold
from dse.space.units import common_unit, in_unit

#: A column with more values than this may be a measurement and not a setting.
FEW_LEVELS = 12
_ROW_NUMBER = re.compile(r"|unnamed: \d+|index|id|#|run|(run|std)[ _]?(no\.?|number|order)")
_COUNT = re.compile(
    r"number|no|nr|idx|row|iter|iteration|generation|(config|sample|trial|experiment|exp) ?(id|no|number)"
)
_LOGBOOK = re.compile(
    r"date|(.* )?(time ?stamp|date ?time)( .*)?|(start|end)(ed| time)|host ?(name)?|user|commit|notes?|comments?|"
    r"remarks?|rep|repeat|repetition|replicate|trial|(job|task|run|process) ?id|pid|uuid|error message|"
    r"(log|out|output) ?(file|path|dir)"
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?/\d\d?/\d{4}.*|\d\d?\.\d\d?\.\d{4}.*|.*\b\d\d?:\d\d:\d\d\b.*")
#: What a column that says which part of the design a run belongs to holds.
_DESIGN_PARTS = {"baseline", "pb", "foldover", "fold-over", "factorial", "axial", "centre", "center", "screen", "check"}
#: Names of what only a run can tell.
_COUNTER = re.compile(
    r"(?!.*\b(max|min|limit|per|target)\b)(.* )?"
    r"(ipc|cpi|mpki|(miss|hit) ?(rate|ratio)|misses|hits|(dram|l1|l2|mem) (reads|writes)|achieved .*)( total)?"
)
#: The names of profilers' and gem5's statistics, such as sm__cycles_elapsed.avg and l2.misses::total.
_STATISTIC = re.compile(r"\w+__\w+\.(sum|avg|min|max|pct|ratio)\b.*|.*\w::\w.*")
#: Names of what is mostly measured, but can be set too.
_MEASURE = re.compile(
    r"\b((run|wall)?time|wall|elapsed|duration|sec|seconds|ticks|cycles|instructions|insn|insts?|energy|power|area|"
    r"occupancy|utili[sz]ation|util|efficiency|throughput|bandwidth|bw|speedup|[gt]?flops?|stddev|stdev|std|stalls?|"
    r"noise|spread|samples|transactions|spills?|registers count|loss|error|accuracy|score|value|objective)\b"
)
_SETTING = re.compile(r"\b(max|min|limit|cap|budget|target|latency|delay|interval|step|steps|width|size)\b")
#: Names of what is mostly worked out from the settings.
_DERIVED = re.compile(r"\b(total|bytes|(global|local|grid) size|waves)\b")
_PROGRAM = re.compile(r"(app|application|bench|benchmark|kernel|program|trace) ?(name)?")
#: Names of results of which more is better.
_GAIN = re.compile(r"\b(ipc|throughput|bandwidth|bw|speed ?up|[gtm]?flops?|accuracy|score|fps|hit rate)\b")


def words(name: object) -> str:
    """Return a name as lower-case words: "l2 miss rate" for `l2_missRate`."""
    name = re.sub(r" \(column \d+\)$", "", str(name))
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name)).strip().lower()


def is_row_number(name: object) -> bool:
    """Whether a column's name is that of a saved index or a run number."""
    return _ROW_NUMBER.fullmatch(fold(name)) is not None


def sounds_like_a_workload(name: str) -> bool:
    """Whether a column's name suggests that it says which program ran."""
    return _PROGRAM.fullmatch(words(name)) is not None


def sounds_like_a_gain(name: str) -> bool:
    """Whether a result's name suggests that more of it is better."""
    return bool(_GAIN.search(words(name)) or re.search(r"/s(ec)?\b|per[ _]sec", name.lower()))


class Looks:
    """The evidence that one column gives about itself."""

    def __init__(self, column: pd.Series) -> None:
        self.column, self.name = column, words(column.name)
        self.values = pd.Series(column.dropna().unique())
        self.count = len(self.values)

    @cached_property
    def numbers(self) -> pd.Series | None:
        """The column as numbers, if that is what it holds. A word among them is a blank."""
        if pd.api.types.is_numeric_dtype(self.column):
            return self.column.astype(float).replace([np.inf, -np.inf], np.nan)
        if self.column.dtype.kind in "mM":
            return None
        cells = self.column.astype(object)
        if unit := common_unit(self.values):
            return cells.map({cell: in_unit(cell, unit) or 0 for cell in self.values}).astype(float)
        parsed = pd.to_numeric(self.values.astype(str).str.replace(",", ""), errors="coerce")
        if 2 * np.isfinite(parsed).sum() > self.count:
            return cells.map(dict(zip(self.values, parsed.where(np.isfinite(parsed)), strict=True))).astype(float)
        return None

    @cached_property
    def levels(self) -> np.ndarray:
        return np.array([]) if self.numbers is None else np.unique(self.numbers.dropna())

    @property
    def ranks(self) -> np.ndarray:
        """Each row's place among the column's values, in their order if they are numbers. A blank is -1."""
        return pd.factorize(self.column.astype(str) if self.numbers is None else self.numbers, sort=True)[0]

    @property
    def many(self) -> bool:
        """Whether it has more values than a factor usually has levels."""
        return self.count > FEW_LEVELS or self.count > max(self.column.count() / 2, 4)

    @property
    def repeats(self) -> bool:
        """Whether its values come up again and again, as levels do."""
        return not self.many or 3 * self.count <= self.column.count()

    @cached_property
    def ladder(self) -> bool:
        """Whether its numbers rise in equal steps, or by equal ratios."""
        scales = [self.levels, np.log(self.levels[self.levels > 0])]
        return any(len(each) > 2 and np.allclose(np.diff(each), each[1] - each[0], atol=0) for each in scales)

    @cached_property
    def chosen(self) -> bool:
        """Whether a person might have picked its numbers: round in decimal or in binary, or a ladder."""

        def is_round(number: float) -> bool:
            top = abs(number.as_integer_ratio()[0])
            two_digits, four_bits = float(f"{number:.2g}") == number, top < 16 * (top & -top)
            return two_digits or four_bits or (top < 1000 and number.is_integer())

        return self.ladder or all(map(is_round, self.levels.tolist()))

    @property
    def named_as_measured(self) -> bool:
        return self.numbers is not None and bool(_MEASURE.search(self.name)) and not _SETTING.search(self.name)

    @property
    def named_as_derived(self) -> bool:
        return self.named_as_measured or bool(_DERIVED.search(self.name))

    @property
    def named_as_counter(self) -> bool:
        named = _COUNTER.fullmatch(self.name) or _STATISTIC.fullmatch(str(self.column.name))
        return self.numbers is not None and bool(named)

    @property
    def counts_rows(self) -> bool:
        """Whether it holds 1, 2, 3 and so on, each once and in any order."""
        return len(self.levels) == len(self.column) > 2 and self.levels[0] in (0, 1) and all(np.diff(self.levels) == 1)

    def bookkeeping(self) -> str:
        """Return why the column is plainly neither a factor nor a result, if it is."""
        text, unique = self.numbers is None, self.count == len(self.column) > 2
        if self.count <= 1:
            return "constant" if self.count else "empty"
        if (is_row_number(self.column.name) or _COUNT.fullmatch(self.name)) and (unique or self.many):
            return "a label for each row"
        if _LOGBOOK.fullmatch(self.name):
            return "by name"
        if text and (self.column.dtype.kind in "mM" or all(_DATE.fullmatch(str(cell)) for cell in self.values[:100])):
            return "dates or times"
        if text and (unique or (self.count > FEW_LEVELS and 2 * self.count > len(self.column))):
            return "a label for each row"
        return "the part of a design" if text and len(_DESIGN_PARTS & set(map(fold, self.values))) > 1 else ""
