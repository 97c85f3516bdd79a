"""Tracing a whole launch, or as much of it as a look at a few blocks shows to be affordable."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dse.gpu.launch import Launch
from dse.gpu.ptx.survey import THREADS
from dse.gpu.sampling.footprint import Buffer, Footprint, measure_footprint
from dse.gpu.sampling.strata import Stratum, stratify
from dse.gpu.trace import MAX_SIZE, WARP, TooLong, Trace

#: So many blocks of each stratum are traced first, to learn what a block costs.
_PROBE_BLOCKS = 4
#: The threads of the largest SM, which a sample fills at least twice.
_SM_THREADS = 2048


class Tracer(NamedTuple):
    """What sampling needs of a kernel, whether it is PTX or steps."""

    #: Traces some blocks, with or without sampling the turns of their loops.
    run: Callable[[np.ndarray, bool], Trace]
    #: Estimates the work of each of many blocks.
    survey: Callable[[np.ndarray], np.ndarray]
    buffers: Sequence[Buffer]


@dataclass(frozen=True)
class Sample:
    trace: Trace
    #: How many blocks like the trace's it stands for.
    blocks: int
    #: None if the trace is the whole launch.
    footprint: Footprint | None = None


def draw(launch: Launch, tracer: Tracer, size: int, whole_threads: int) -> tuple[Sample, ...]:
    """Return samples of about `size` in all, or the whole grid if it is that small or has at most `whole_threads`."""

    def run(blocks: np.ndarray) -> Trace:
        return tracer.run(blocks, launch.sample_turns)

    survey = tracer.survey if launch.blocks > _PROBE_BLOCKS else np.ones_like
    strata = stratify(launch.blocks, THREADS, survey)
    probes = [run(stratum.choose(_PROBE_BLOCKS)[0]) for stratum in strata]
    repeats = [stratum.count / probe.blocks for stratum, probe in zip(strata, probes, strict=True)]
    threads = -(-launch.threads // WARP) * WARP

    def affordable(probe_sizes: Sequence[float]) -> bool:
        """Whether every block can be traced, if the probes have these sizes."""
        if launch.sample_blocks:
            return launch.sample_blocks >= launch.blocks
        few = launch.blocks * threads <= whole_threads or launch.blocks <= _PROBE_BLOCKS
        return bool(np.dot(repeats, probe_sizes) <= (MAX_SIZE / 2 if few else size))

    # From the most exact to the least: every block with every turn, every block with some turns, and some blocks.
    probed_all = probes[0].blocks == launch.blocks
    if probed_all and not probes[0].skips_turns:
        return (Sample(probes[0], launch.blocks),)
    if probed_all or affordable([probe.size for probe in probes]):
        everything = np.arange(launch.blocks)
        short = max(probe.lengths.max() for probe in probes) <= launch.max_instructions
        if short and affordable([probe.full_size for probe in probes]):
            with contextlib.suppress(TooLong):
                return (Sample(tracer.run(everything, False), launch.blocks),)
        trace = probes[0] if probed_all else run(everything)
        return (Sample(trace, launch.blocks, measure_footprint(trace, everything, launch.grid, tracer.buffers, run)),)

    def sample(stratum: Stratum, probe: Trace) -> Sample:
        share = stratum.total_work / sum(other.total_work for other in strata)
        if launch.sample_blocks:
            count = launch.sample_blocks * share
        else:
            block_size = probe.size / probe.blocks
            fills_twice = min(-(-2 * _SM_THREADS // threads), whole_threads / threads, MAX_SIZE / 2 / block_size)
            count = max(size * share / block_size, fills_twice)
        # Consecutive blocks go to different SMs, so a run is no longer than the SMs that the sample can keep busy.
        consecutive = max(int(count * threads / (4 * _SM_THREADS)), 1)
        blocks, alike = stratum.choose(max(round(count), 1), consecutive)
        trace = run(blocks)
        return Sample(trace, alike, measure_footprint(trace, blocks, launch.grid, tracer.buffers, run))

    return tuple(map(sample, strata, probes))
