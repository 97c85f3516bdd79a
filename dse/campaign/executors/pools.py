"""Where runs are made: in this process, on this machine's cores and GPUs, or on the user's own executor."""

import os
import time
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from dse.campaign.executors.task import ATTEMPTS, Task, perform
from dse.errors import InputError, warn
from dse.evaluators.command.keeper import MARK, adopt_orphans, kill_all, marked
from dse.evaluators.command.process import Keeper, end_runs, start_keeper
from dse.evaluators.protocol import Evaluator, Program, are_live
from dse.names import counted, listed
from dse.runs.history import LOST, Job, Outcome
from dse.study.settings import whole

MAX_WORKERS = 10_000


class Pool(Protocol):
    """Makes runs."""

    #: How many jobs it can have under way.
    room: int

    @property
    def running(self) -> Collection[Job]:
        """The jobs that it has taken and not yet given back."""

    def start(self, waiting: deque[Job], task: Callable[[Job], Task]) -> None:
        """Take as many jobs from the left as there is room for."""

    def collect(self) -> Iterator[tuple[Job, Outcome]]:
        """Wait a while, and yield the runs that have ended. The pool forgets each only when asked for the next."""

    def withdraw(self) -> None:
        """Give up the jobs that it has taken and not yet started."""

    def close(self) -> list[tuple[Job, Outcome]]:
        """End the runs that cannot go on without this process, and return those that had already finished."""


class InProcess:
    """One run at a time, in the calling thread."""

    def __init__(self) -> None:
        self.room = 1
        self.running: dict[Job, Task] = {}

    def start(self, waiting: deque[Job], task: Callable[[Job], Task]) -> None:
        if waiting:
            job = waiting.popleft()
            self.running[job] = task(job)

    def collect(self) -> Iterator[tuple[Job, Outcome]]:
        while self.running:
            job, task = self.running.popitem()
            yield job, perform(task)

    def withdraw(self) -> None:
        pass

    def close(self) -> list[tuple[Job, Outcome]]:
        return []


class Futures:
    """Runs on any `concurrent.futures.Executor`, at most `room` at a time."""

    def __init__(self, executor: Executor, room: int) -> None:
        self.executor, self.room = executor, room
        self.running: dict[Job, tuple[Future[Outcome], int]] = {}
        self._free = list(reversed(range(room)))
        self._ended: SimpleQueue[Job] = SimpleQueue()

    def start(self, waiting: deque[Job], task: Callable[[Job], Task]) -> None:
        while waiting and self._free:
            job, slot = waiting.popleft(), self._free.pop()
            future = self._submit(task(job), slot)
            self.running[job] = future, slot
            future.add_done_callback(lambda _, job=job: self._ended.put(job))  # type: ignore[misc]

    def collect(self) -> Iterator[tuple[Job, Outcome]]:
        try:
            job = self._ended.get(timeout=1)
            while True:
                future, slot = self.running[job]
                yield job, _outcome(future)
                del self.running[job]
                self._free.append(slot)
                job = self._ended.get_nowait()
        except Empty:
            return

    def withdraw(self) -> None:
        pass

    def close(self) -> list[tuple[Job, Outcome]]:
        finished = self._finished()
        for future, _ in self.running.values():
            future.cancel()
        return finished

    def _finished(self) -> list[tuple[Job, Outcome]]:
        return [(job, _outcome(future)) for job, (future, _) in self.running.items() if future.done()]

    def _submit(self, task: Task, slot: int) -> Future[Outcome]:
        return self.executor.submit(perform, task)


class Shared(Futures):
    """The user's own executor, where one worker's death may take several runs with it.

    So a run's last attempt is made with no other beside it, and only a point that crashes by itself is blamed.
    """

    def __init__(self, executor: Executor, room: int) -> None:
        super().__init__(executor, room)
        self._perform = _perform_on_dask if type(executor).__module__.startswith("distributed.") else perform
        self._losses: Counter[Job] = Counter()

    def start(self, waiting: deque[Job], task: Callable[[Job], Task]) -> None:
        suspects = [job for job, losses in self._losses.items() if losses == ATTEMPTS - 1]
        if any(job in self.running for job in suspects):
            return
        held = deque(job for job in suspects if job in waiting)
        for job in held:
            waiting.remove(job)
        if held and not waiting and not self.running:
            super().start(deque([held.popleft()]), task)
        else:
            super().start(waiting, task)
        waiting.extend(held)

    def collect(self) -> Iterator[tuple[Job, Outcome]]:
        for job, outcome in super().collect():
            if outcome.status == LOST:
                self._losses[job] += 1
                if self.running[job][0].cancelled():  # as all are when it closes, and none can then be made again
                    self._offer(int)  # any call will do, to raise if it has closed
            yield job, outcome

    def _submit(self, task: Task, slot: int) -> Future[Outcome]:
        return self._offer(self._perform, task)

    def _offer(self, function: Callable[..., Any], *arguments: Task) -> Future[Any]:
        try:
            return self.executor.submit(function, *arguments)
        except Exception as problem:  # each kind of executor has its own for being closed or broken
            raise ChildProcessError(
                f"The executor takes no more runs ({problem}). The finished runs are kept: go on with a new executor."
            ) from None


class Threads(Futures):
    """For programs, which are processes already: a thread waits for each."""

    def __init__(self, gpus: Sequence[str | None]) -> None:
        super().__init__(ThreadPoolExecutor(len(gpus)), len(gpus))
        self._gpus = gpus
        self._tasks: dict[int, Task] = {}

    def close(self) -> list[tuple[Job, Outcome]]:
        finished = super().close()
        while busy := [slot for future, slot in self.running.values() if not future.done()]:
            for folder in filter(None, (self._tasks[slot].folder for slot in busy)):
                end_runs(folder.parent)
            time.sleep(0.02)
        self.executor.shutdown()
        return finished

    def _submit(self, task: Task, slot: int) -> Future[Outcome]:
        self._tasks[slot] = task
        return self.executor.submit(perform, task, self._gpus[slot])


class Processes(Futures):
    """For Python code. Each worker has an executor to itself, because a crash fails every run of its executor.

    The workers, and so whatever they start, carry a mark, by which a keeper ends them when this pool or process ends.
    """

    def __init__(self, gpus: Sequence[str | None]) -> None:
        super().__init__(Executor(), len(gpus))
        self._gpus = gpus
        self._workers: dict[int, Executor] = {}
        self._mark = uuid.uuid4().hex
        self._keeper: Keeper | None = None

    def close(self) -> list[tuple[Job, Outcome]]:
        finished = self._finished()
        started = marked(self._mark)  # while the workers are still there to show what descends from them
        for worker in self._workers.values():
            worker.shutdown(kill_workers=bool(self.running))  # type: ignore[call-arg]
        kill_all(lambda: started)
        if self._keeper:
            self._keeper.communicate(b"\n")
        return finished

    def _submit(self, task: Task, slot: int) -> Future[Outcome]:
        from loky import ProcessPoolExecutor

        self._keeper = self._keeper or start_keeper(self._mark)
        if slot not in self._workers:
            # loky renews a worker that has grown by 300 MB, as loading a compiler makes it. No run is lost.
            warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while some jobs")
            env = {} if (gpu := self._gpus[slot]) is None else {"CUDA_VISIBLE_DEVICES": gpu}
            self._workers[slot] = ProcessPoolExecutor(1, initializer=adopt_orphans, env=env | {MARK: self._mark})
        try:
            return self._workers[slot].submit(perform, task)
        except BrokenExecutor:
            del self._workers[slot]
            return self._submit(task, slot)


def local_pool(evaluators: Mapping[str, Evaluator], workers: int, gpus: Sequence[str] = ()) -> Pool:
    """Return the pool that suits the evaluators on this machine."""
    whole("workers", workers, 1, MAX_WORKERS)
    if are_live(evaluators):
        if gpus:
            raise InputError("A kernel's times are compared on one device. Choose it with `device`, not with `gpus`.")
        if workers > 1:
            warn(f"Timed runs never share a device, so they are made one at a time and not {workers} at once.")
        return InProcess()
    if gpus and workers > len(gpus):
        raise InputError(
            f"{workers} workers cannot have one GPU each of the {counted(len(gpus), 'GPU')} listed, and runs that "
            "share one disturb each other. Use fewer workers, or list a GPU twice to share it."
        )
    slots: list[str | None] = [*gpus[:workers]] or [None] * workers
    if all(isinstance(each, Program) for each in evaluators.values()):
        return Threads(slots) if workers > 1 or gpus else InProcess()
    if workers > 1 or gpus or any(each.needs_process for each in evaluators.values()):
        return Processes(slots)
    return InProcess()


def allotted_gpus(listed_gpus: Sequence[str]) -> list[str]:
    """Return the machine's own names for the GPUs listed, which must be among those that this process was given."""
    if not listed_gpus or (inherited := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return list(listed_gpus)
    given = [name.strip() for name in inherited.split(",") if name.strip() not in ("", "-1", "NoDevFiles")]
    for names in ({name: name for name in given}, {str(i): name for i, name in enumerate(given)}):
        if all(gpu in names for gpu in listed_gpus):
            return [names[gpu] for gpu in listed_gpus]
    raise InputError(
        f"The GPUs {listed(listed_gpus)} are not all among those that CUDA_VISIBLE_DEVICES={inherited} gives this "
        "process. List some of those, or count them from 0."
    )


def python_pool(evaluators: Mapping[str, Evaluator], workers: int | None, executor: Executor | None) -> Pool:
    """Return the pool for the arguments of `explore`."""
    if executor is None:
        return local_pool(evaluators, 1 if workers is None else workers)
    if are_live(evaluators):
        raise InputError("A kernel is timed on this machine's device, one run at a time. Leave out `executor`.")
    if not isinstance(executor, Executor):
        raise InputError(
            f"`executor` is a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For Dask, pass client.get_executor()."
        )
    return Shared(executor, MAX_WORKERS if workers is None else whole("workers", workers, 1, MAX_WORKERS))


def _perform_on_dask(task: Task) -> Outcome:
    """Dask starts a task again, several times over, when its worker dies. Whether to do so is the runner's choice."""
    from distributed import Event

    under_way = Event(f"dse-{task.token}")
    died = under_way.is_set()
    under_way.set()
    outcome = Outcome(LOST, failure="Its Dask worker died.") if died else perform(task)
    under_way.clear()
    return outcome


def _outcome(future: Future[Outcome]) -> Outcome:
    try:
        return future.result()
    except (Exception, CancelledError, SystemExit, KeyboardInterrupt) as problem:
        said = " ".join(str(problem.__cause__ or problem).split())
        return Outcome(LOST, failure=f"Its worker gave no answer ({type(problem).__name__}: {said[-300:]})")
