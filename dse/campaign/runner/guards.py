"""Noticing early that a campaign is wasting its runs.

Failures tend to come back in seconds and successes in hours. So each test waits for the first runs in the order
planned, and does not go by the first to finish.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from dse.names import counted
from dse.runs.history import OK, Job, Outcome
from dse.space.factor import show
from dse.study.study import GIVE_UP_AFTER, Study

#: A level is blamed only once this many points at it have failed,
_LEAST_POINTS = 4
#: and failures at the rate seen elsewhere would do that to some level with less than this probability.
_CHANCE = 0.01
Level = tuple[str, Any]


class Guard:
    """Watches one batch. With `levels`, it also looks for a level at which every run fails."""

    def __init__(self, study: Study, levels: bool) -> None:
        self._study, self._by_level = study, levels
        settings = study.settings
        active = [name for name in settings.workloads or [""] if name not in study.left_behind]
        planned = study.history.jobs(settings.workloads, settings.replicates, settings.seed)
        jobs = [job for job in planned if job.workload in active]
        self._each = len(active) * settings.replicates  # runs at a point
        self._first = jobs[: GIVE_UP_AFTER * len(active)]
        self._runs = self._failures = 0
        self._good: set[Level] = set()
        self._failed: Counter[Level] = Counter()
        for job, outcome in study.history.results.items():
            self.see(job, outcome)
        self._suspects: dict[Level, list[Job]] = {}
        for job in jobs if levels else ():
            for level in self._levels(job):
                if level not in self._good:
                    self._suspects.setdefault(level, []).append(job)
        self._tested = len(self._good) + len(self._suspects)
        least = _LEAST_POINTS * self._each
        self._suspects = {level: at[:least] for level, at in self._suspects.items() if len(at) >= least}

    def see(self, job: Job, outcome: Outcome) -> None:
        """Take a result into account."""
        if job.workload not in self._study.left_behind:
            self._runs += 1
            self._failures += outcome.status != OK
            if self._by_level:
                (self._good if outcome.status == OK else self._failed).update(self._levels(job))

    def objection(self) -> str | None:
        """Return why no more runs should start, if there is a reason."""
        results = self._study.history.results
        if self._failures == self._runs:
            if self._runs >= GIVE_UP_AFTER and all(job in results for job in self._first):
                job = self._first[0]
                point = ", ".join(f"{name}={show(value)}" for name, value in self._study.space.named(job.point).items())
                return f"Every run failed ({self._runs:,} so far). The first, at {point}, {gave(results[job])}"
            return None
        for level, first in self._suspects.items():
            if level not in self._good and all(job in results for job in first):
                failed = self._failed[level]
                # The rate of failure at other levels, by Laplace's rule of succession over points.
                elsewhere = (self._failures - failed + self._each) / (self._runs - failed + 2 * self._each)
                if elsewhere ** (failed / self._each) * self._tested < _CHANCE:
                    return (
                        f"Every run with {level[0]} = {show(level[1])} failed ({counted(failed, 'run')}), so the "
                        "campaign stops early. Correct or remove the level, and the other runs are kept; or pass "
                        f"--retry-failed once it is mended, or --keep-going. The first {gave(results[first[0]])}"
                    )
        return None

    def _levels(self, job: Job) -> Iterator[Level]:
        for factor, value in zip(self._study.space.factors.values(), job.point, strict=True):
            if factor.count > 1 and (factor.levels or value in factor.screened):
                yield factor.name, value


def broken_workloads(study: Study) -> set[str]:
    """Return the workloads that failed in every run of one or more whole batches, while another one works."""
    history, settings = study.history, study.settings
    working = {job.workload for job, outcome in history.results.items() if outcome.status == OK}
    broken = set()
    for name in set(settings.workloads) - working if working else ():
        made = [
            [
                Job(point, name, i) in history.results
                for point in batch.stages
                if batch.is_for(point, name)
                for i in range(settings.replicates)
            ]
            for batch in history.batches
        ]
        if sum(map(sum, made)) >= GIVE_UP_AFTER and all(all(batch) or not any(batch) for batch in made):
            broken.add(name)
    return broken


def gave(outcome: Outcome) -> str:
    """Return "gave: " and a failure, with where its logs are."""
    logs = f" (Its logs are in {outcome.logs}.)" if outcome.logs else ""
    return f"gave: {outcome.failure or outcome.status}{logs}"
