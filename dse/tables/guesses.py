"""Telling a table's factors from its results and its bookkeeping, where the user has not said which is which."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dse.names import BOOKKEEPING as RESERVED
from dse.names import DEFAULT_RESPONSE, fold
from dse.space.space import MAX_FACTORS
from dse.tables import dependence
from dse.tables.looks import Looks, is_row_number, words

FACTOR, RESULT, STATUS, BOOKKEEPING = KINDS = ("factor", "result", "status", "bookkeeping")
#: The key in a table's `attrs` under which a reader lists the factors, where the file's format says which they are.
DECLARED = "factors"
#: How Optuna, scikit-learn and Ray Tune mark their parameters.
_PARAMETER = re.compile(r"params?[_.]|config/")
_OWN_EXPORT = {"run_id", "status", "stage", "failure"}


class Role(NamedTuple):
    """What a column is, and why.

    Where that is in doubt, `otherwise` is what else it may be: one of the `KINDS`, "status:VALUE" with the value that
    may mark a good run, or the name of the column that it restates.
    """

    kind: str
    reason: str = ""
    otherwise: str = ""


def guess(
    frame: pd.DataFrame, known: Mapping[str, Role], by: Sequence[str], succeeded: np.ndarray, thorough: bool
) -> dict[str, Role]:
    """Return a role for each column that has none yet. Unless `thorough`, each is judged only by itself."""
    looks = {name: Looks(frame[name]) for name in frame if name not in known}
    roles = _evident(frame, looks, known, by, succeeded)

    def undecided() -> dict[str, Looks]:
        return {name: each for name, each in looks.items() if name not in roles}

    def named(kind: str) -> list[str]:
        return [name for name, role in {**known, **roles}.items() if role.kind == kind]

    if thorough and 0 < len(undecided()) <= 2 * MAX_FACTORS:
        roles |= _by_the_others(undecided(), {name: Looks(frame[name]) for name in named(FACTOR)})
        rest, results = undecided(), named(RESULT)
        roles |= {name: _factor(name, rest, frame.columns.tolist(), results) for name in rest}
        roles |= _between_results(frame.columns, {**roles, **known})
    return {name: roles.get(name, Role(FACTOR)) for name in looks}


def _evident(
    frame: pd.DataFrame, looks: Mapping[str, Looks], known: Mapping[str, Role], by: Sequence[str], succeeded: np.ndarray
) -> dict[str, Role]:
    """Return the roles that the file's format, or a column's own name and values, make plain."""
    declared = set(frame.attrs.get(DECLARED, ())) or {name for name in frame if _PARAMETER.match(name)}
    limits = {words(name).removeprefix("max ") for name in frame if words(name).startswith("max ")}
    own_export = set(frame) >= _OWN_EXPORT
    varying = sum(each.count > 1 and fold(name) not in RESERVED for name, each in looks.items())
    only_candidate = varying == 1 and all(role.kind != FACTOR for role in known.values())
    roles: dict[str, Role] = {}
    for name, each in looks.items():
        if fold(name) in (*RESERVED, DEFAULT_RESPONSE):
            roles[name] = _reserved(each, own_export)
        elif each.count > 1 and (name in declared or only_candidate):
            roles[name] = Role(FACTOR)
        elif role := _by_itself(each, succeeded, each.name in limits, bool(declared)):
            roles[name] = role
        elif by and (frame.groupby(list(by))[name].nunique() <= 1).all():
            roles[name] = Role(BOOKKEEPING, "constant within each workload")
    if own_export:  # `dse runs` puts the results after the factors
        sure = {name for name, role in {**known, **roles}.items() if role.kind == RESULT and not role.otherwise}
        later = itertools.dropwhile(lambda name: name not in sure, frame.columns)
        roles |= {name: Role(RESULT, "listed among the results") for name in later if name not in roles}
    return roles


def _reserved(looks: Looks, own_export: bool) -> Role:
    if looks.name == DEFAULT_RESPONSE:
        return Role(RESULT, "by name")
    if looks.name in ("stage", "workload") and looks.count > 1 and not own_export:
        return Role(BOOKKEEPING, "dse keeps that name for itself, so a factor needs another", FACTOR)
    return Role(BOOKKEEPING, "by name")


def _by_itself(looks: Looks, succeeded: np.ndarray, has_limit: bool, factors_are_declared: bool) -> Role | None:
    """Return a column's role, if its own name and values rule it out as a factor."""
    blank = looks.column.isna().to_numpy()
    if looks.count == 1 and blank[succeeded].any() and not blank[succeeded].all():
        return Role(BOOKKEEPING, "it has one value, and blanks", FACTOR)
    if reason := looks.bookkeeping():
        return Role(BOOKKEEPING, reason)
    if factors_are_declared:
        return Role(BOOKKEEPING if looks.numbers is None else RESULT, "not among the file's parameters")
    if is_row_number(looks.column.name):
        return Role(BOOKKEEPING, "unnamed, or named like a label", FACTOR)
    if looks.named_as_counter or has_limit:
        return Role(RESULT, "by name")
    if looks.named_as_measured and not (looks.chosen and looks.repeats) and not looks.ladder:
        return Role(RESULT, "by name", "" if looks.many else FACTOR)
    return None


def _by_the_others(rest: Mapping[str, Looks], factors: Mapping[str, Looks]) -> dict[str, Role]:
    """Return the roles of those among the `rest` that the other columns show to be no factors."""
    roles: dict[str, Role] = {}

    def left() -> dict[str, Looks]:
        return {name: each for name, each in {**factors, **rest}.items() if name not in roles}

    def levelled() -> list[str]:
        return [name for name, each in left().items() if each.repeats]

    if levelled():
        roles |= {n: Role(BOOKKEEPING, "it counts the rows", FACTOR) for n, each in rest.items() if each.counts_rows}
    for name, twin in _twins(left(), factors).items():
        roles[name] = Role(BOOKKEEPING, f"it always changes with {twin!r}, whose effect includes its own", twin)
    for name in dependence.outcomes(left()):
        if name in rest:
            sure = rest[name].named_as_derived
            roles[name] = Role(RESULT, "explained by the other columns", "" if sure else FACTOR)
    for name in [name for name in left() if name in rest and rest[name].named_as_measured]:
        if any(dependence.is_fixed_by(rest[name].column, left()[n].column) for n in levelled() if n != name):
            roles[name] = Role(RESULT, "explained by the other columns")
    if (swept := levelled()) and dependence.is_grid([left()[name].column for name in swept]):
        loose = [name for name in left() if name in rest and name not in swept and not rest[name].ladder]
        roles |= dict.fromkeys(loose, Role(RESULT, "the other columns already make a whole sweep", FACTOR))
    for name in dependence.follow_a_sweep({name: left()[name] for name in rest if name in levelled()}):
        roles[name] = Role(RESULT, "fixed by the sweep in earlier columns", FACTOR)
    return roles


def _between_results(order: Iterable[str], roles: Mapping[str, Role]) -> dict[str, Role]:
    """Profilers list their counters together, so a place between two results speaks for a column in doubt."""
    names = [name for name in order if roles[name].kind != BOOKKEEPING]
    stretches = [list(each) for _, each in itertools.groupby(names, lambda name: roles[name].otherwise == RESULT)]
    found: dict[str, Role] = {}
    for before, stretch, after in zip(stretches, stretches[1:], stretches[2:], strict=False):
        if roles[before[-1]].kind == roles[after[0]].kind == RESULT:
            found |= dict.fromkeys(stretch, Role(RESULT, "placed between results", FACTOR))
    return found


def _twins(looks: Mapping[str, Looks], factors: Mapping[str, Looks]) -> dict[str, str]:
    """Return the columns that only restate another, such as 2^20 beside 1048576, each with that other.

    Of two plain numbers that nothing tells apart, neither is chosen: the user has to say which was meant.
    """

    def rank(name: str) -> tuple[bool, ...]:
        each = looks[name]
        return name not in factors, each.named_as_derived, each.numbers is None, not each.chosen

    first: dict[bytes, str] = {}
    twins = {}
    for name in sorted(looks, key=lambda name: (rank(name), name)):
        each = looks[name]
        column = each.column if each.numbers is None or each.numbers.isna().any() else each.numbers
        twin = first.setdefault(dependence.pattern(column, column is each.numbers), name)
        told_apart = rank(name) != rank(twin) or each.numbers is None or looks[twin].name in each.name.split()
        if twin != name and name not in factors and told_apart:
            twins[name] = twin
    return twins


def _factor(name: str, rest: Mapping[str, Looks], order: list[str], results: Sequence[str]) -> Role:
    """Return the role of a column that nothing rules out as a factor, with whatever speaks against it."""
    looks = rest[name]
    if looks.named_as_derived and not looks.name.endswith("bytes"):
        return Role(FACTOR, "its name suggests a result", RESULT)
    if looks.name in ("seed", "random seed"):
        return Role(FACTOR, "its name suggests a label", BOOKKEEPING)
    places = [order.index(result) for result in results]
    if (
        not (looks.chosen and looks.repeats)
        and places
        and min(map(order.index, rest)) < min(places) < order.index(name)
    ):
        return Role(FACTOR, "it stands among the results", BOOKKEEPING if looks.numbers is None else RESULT)
    levelled = [each.column for each in rest.values() if each.repeats]
    if levelled and not looks.repeats and not looks.ladder and not pd.concat(levelled, axis=1).duplicated().any():
        return Role(FACTOR, "it differs from run to run, where the others have levels", RESULT)
    return Role(FACTOR)
