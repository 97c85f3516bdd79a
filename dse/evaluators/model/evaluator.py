"""The built-in GPU model: its files, the Python call, and the evaluator. Only a simulation loads numba."""

import difflib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dse.errors import InputError, about, warn
from dse.evaluators.kernel.answer import DOES_NOT_FIT
from dse.evaluators.protocol import Changed, Evaluator
from dse.names import BOOKKEEPING, counted, find, fold, listed, match_all, unknown
from dse.space.factor import Factor, Value
from dse.space.space import Space
from dse.tables.text import Location, read_json, read_text

if TYPE_CHECKING:
    from dse.gpu.hardware import Hardware
    from dse.gpu.kernel import Kernel

#: A column this similar to a parameter's name is taken for a slip, and not for a column of the user's own.
_MISSPELT = 0.85


def simulate(
    launch: Location | Mapping[str, Any],
    gpu: Location = "gtx480",
    points: pd.DataFrame | None = None,
    *,
    workers: int | None = None,
    **hardware: Any,
) -> Any:
    """Time a kernel in the built-in GPU model.

    Parameters
    ----------
    launch
        A launch file, or the same as a dict, in which `data` may be arrays.
    gpu
        "gtx480", "p100", "v100", "a100", "a4000", "rtx3090", "h100", or a hardware file.
    points
        A row for each variant of that GPU, with a column for each parameter that changes.
    workers
        How many points are simulated at once; by default, one for each core.
    **hardware
        Parameters to change throughout, such as ``sm_count=20``.

    Returns
    -------
    A Series of `time_us`, `cycles` and the other results. With `points`, a DataFrame: the points, their results, and
    a `status`. Its ``attrs["notes"]`` give the GPU's measured error, or say that it has none, and what was sampled.

    Raises
    ------
    InputError
        If a file or a parameter is not valid, or the kernel cannot run: it uses an instruction that the model lacks,
        goes out of bounds, never ends, or without `points` does not fit on an SM.

    Examples
    --------
    >>> launch = {"grid": 120, "block": 256, "steps": [{"load": "x"}, {"compute": 8}, {"store": "y"}]}
    >>> dse.simulate(launch, "gtx480", max_threads_per_sm=1024).blocks_per_sm
    4
    >>> gpus = dse.simulate(launch, points=pd.DataFrame({"max_threads_per_sm": [512, 1536]}))
    >>> gpus[["max_threads_per_sm", "blocks_per_sm", "status"]]
       max_threads_per_sm  blocks_per_sm status
    0                 512              2     ok
    1                1536              6     ok
    """
    base = read_hardware(gpu).changed(hardware)
    kernel = read_kernel(launch, base.architecture)
    result = (
        pd.Series(_measure(kernel, base), dtype=object) if points is None else _sweep(kernel, base, points, workers)
    )
    result.attrs["notes"] = _describe(kernel, base)
    return result


def _sweep(kernel: "Kernel", base: "Hardware", points: pd.DataFrame, workers: int | None) -> pd.DataFrame:
    from loky import cpu_count

    from dse.gpu.occupancy import DoesNotFit
    from dse.gpu.simulation import RESPONSES

    if workers is not None and workers < 1:
        raise InputError(f"`workers` is {workers}, and must be at least 1.")
    variants, misfits = _variants(base, points), []

    def attempt(variant: "Hardware") -> dict[str, Any]:
        try:
            return {**_measure(kernel, variant), "status": "ok"}
        except DoesNotFit as problem:
            misfits.append(str(problem))
            return {"status": DOES_NOT_FIT}

    # Threads are enough, and share the trace, because the compiled loop releases the interpreter's lock.
    with ThreadPoolExecutor(workers or cpu_count()) as pool:
        rows = list(pool.map(attempt, variants))
    results = pd.DataFrame(rows, index=points.index, columns=[*RESPONSES, "limited_by", "status"])
    if misfits:
        warn(f"The kernel does not fit on {counted(len(misfits), 'point')}. {min(misfits)}")
    return pd.concat([points.loc[:, [fold(name) not in results for name in points]], results], axis=1)


def _measure(kernel: "Kernel", hardware: "Hardware") -> dict[str, Any]:
    from dse.gpu.occupancy import resident_blocks
    from dse.gpu.simulation import measure

    return {**measure(kernel, hardware), "limited_by": resident_blocks(kernel, hardware)[1]}


def _variants(base: "Hardware", points: pd.DataFrame) -> list["Hardware"]:
    from dse.gpu.hardware import PARAMETERS
    from dse.gpu.simulation import RESPONSES

    if not isinstance(points, pd.DataFrame):
        raise InputError(f"`points` must be a DataFrame, not {type(points).__name__}.")
    columns = {name: column for name in PARAMETERS if (column := find(name, points.columns)) is not None}
    others = [column for column in points if column not in columns.values() and fold(column) not in BOOKKEEPING]
    for column in others:
        misspelt = not columns or difflib.get_close_matches(fold(column), PARAMETERS, cutoff=_MISSPELT)
        if misspelt and fold(column) not in RESPONSES:
            raise InputError(unknown(column, PARAMETERS, "hardware parameter"))
    if not columns:
        raise InputError("No column of the points is a hardware parameter, such as `sm_count`.")
    if others:
        warn(f"These columns are not hardware parameters, and change nothing: {listed(others, most=30)}.")
    variants = []
    for row, values in zip(points.index, points[list(columns.values())].to_dict("records"), strict=True):
        with about(f"Row {row} of the points"):
            variants.append(base.changed(values))
    return variants


def read_hardware(gpu: Location, folder: Path = Path()) -> "Hardware":
    """Return a preset, or the GPU in a file."""
    from dse.gpu.hardware import PRESETS, parse_hardware, preset

    path = folder / gpu
    if find(gpu, PRESETS) or not (path.suffix or path.is_file()):
        return preset(str(gpu))
    text = read_text(path)
    with about(path):
        return parse_hardware(text, path.stem)


def read_kernel(launch: Location | Mapping[str, Any], architecture: str = "") -> "Kernel":
    """Execute a launch for a GPU's `architecture`, and warn of anything that its results must be read with."""
    if isinstance(launch, Mapping):
        kernel = _execute(launch, Path("launch"), architecture)
    else:
        kernel = _execute_file(Path(launch), architecture)
    for caveat in kernel.caveats:
        warn(caveat)
    return kernel


def _execute_file(path: Path, architecture: str) -> "Kernel":
    return _execute(read_json(path, "a launch description"), path, architecture)


def _execute(description: Any, path: Path, architecture: str) -> "Kernel":
    from dse.gpu.kernel import from_source, from_steps
    from dse.gpu.launch import check_launch

    with about(path):
        launch, stem = check_launch(description), path.stem.removesuffix(".launch")
        if launch.steps:
            return from_steps(launch, stem)
        beside = [path.with_name(name + suffix) for name in (stem, launch.entry or stem) for suffix in (".ptx", ".cu")]
        source = path.parent / launch.source if launch.source else next(filter(Path.is_file, beside), None)
        if source is None:
            raise InputError(f"There is no {beside[0].name} or {beside[1].name} beside it. Give `source` or `steps`.")
        return from_source(launch, read_text(source), source, path.parent, architecture)


class ModelEvaluator(Evaluator):
    """Times one kernel on variants of one GPU. Each factor is a hardware parameter."""

    def __init__(self, launch: Path, hardware: "Hardware", space: Space, responses: Sequence[str]) -> None:
        from dse.gpu.simulation import RESPONSES

        check_levels(hardware, list(space.factors.values()))
        match_all(responses, RESPONSES, "result of the GPU model")
        self._launch, self._hardware = launch, hardware
        self._kernel = read_kernel(launch, hardware.architecture)
        self._digest = self._kernel.digest

    def __getstate__(self) -> dict[str, Any]:
        """A trace is too large to send with every run, so each worker makes its own, once."""
        return vars(self) | {"_kernel": None}

    @property
    def kernel(self) -> "Kernel":
        return self._kernel or _in_worker(self._launch, self._hardware.architecture, self._digest)

    def __call__(self, point: Mapping[str, Value]) -> dict[str, Any]:
        from dse.gpu.occupancy import DoesNotFit
        from dse.gpu.simulation import measure

        try:
            return measure(self.kernel, self._hardware.changed(point))
        except DoesNotFit as problem:
            return {"status": DOES_NOT_FIT, "failure": str(problem)}

    def fingerprint(self) -> dict[str, str]:
        return model_fingerprint(self._hardware, {"kernel": self._digest})

    def notes(self, runs: pd.DataFrame) -> list[str]:
        return [*_describe(self.kernel, self._hardware), *self.kernel.caveats]


def check_levels(hardware: "Hardware", factors: Sequence[Factor]) -> None:
    """Report a bad name or level now, and not as many failed runs."""
    resting = {factor.name: factor.resting for factor in factors}
    for factor in factors:
        for value in factor.levels or factor.ends:
            hardware.changed(resting | {factor.name: value})


def model_fingerprint(hardware: "Hardware", kernel: Mapping[str, str]) -> dict[str, str]:
    from dse.gpu.hardware import LABELS
    from dse.gpu.timing.loop import DIGEST

    return {"GPU model": DIGEST, **kernel, **{name: str(value) for name, value in hardware if name not in LABELS}}


@lru_cache(maxsize=32)
def _in_worker(launch: Path, architecture: str, digest: str) -> "Kernel":
    kernel = _execute_file(launch, architecture)
    if kernel.digest != digest:
        raise Changed(f"{launch} or its kernel has changed since the campaign was started, so no more runs were made.")
    return kernel


def modelled(hardware: "Hardware") -> str:
    """Say where the numbers come from."""
    return (
        f"These numbers are modelled, not measured: they come from the built-in GPU model with {hardware.name}, "
        f"which has been checked against {hardware.checked_against}. "
        f"Its power coefficients are {hardware.power.source}."
    )


def _describe(kernel: "Kernel", hardware: "Hardware") -> list[str]:
    parts = []
    if kernel.traced_blocks < kernel.blocks:
        parts.append(f"{kernel.traced_blocks:,} of its {kernel.blocks:,} blocks")
    if kernel.skips_turns:
        parts.append("some of the turns of its long loops")
    scaled = [f"Those of {kernel.name} are scaled up from {', and '.join(parts)}."] if parts else []
    return [modelled(hardware), *scaled]
