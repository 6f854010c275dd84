"""Jobs run in spawned processes that end with their parent. A death is reported against the job that caused it."""

import itertools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, TypeVar

import cloudpickle
from loky import ProcessPoolExecutor, cpu_count

from bcnoise.core.errors import RunError, describe
from bcnoise.core.notices import tell, warn_of_all, with_its_warnings
from bcnoise.core.progress import hidden_progress

T = TypeVar("T")
U = TypeVar("U")

_MOST_BY_DEFAULT = 8
_JOBS_TO_GET_ON_WITH = 4  # for each worker
_place = ContextVar("place", default=0)  # of a thread's work among that in the background, from 1 up


def _start_worker(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, by killing its workers
    threading.Thread(target=leave_with_parent, daemon=True).start()


@dataclass(frozen=True)
class Later(Generic[T]):
    """A later result is being worked out in the background, or else will be once it is asked for."""

    result: Callable[[], T]
    is_under_way: Callable[[], bool] = lambda: False

    def then(self, step: Callable[[T], U]) -> "Later[U]":
        """Add a step, which runs in the thread that asks for the result."""
        return Later(lambda: step(self.result()), self.is_under_way)


class Workers:
    """A pool runs jobs on `count` processes, each started when first needed. With one, jobs run in this process.

    The processes come from loky, which unlike multiprocessing does not run the user's script again.
    Each has an executor of its own, because one death fails every job of a shared executor. A thread feeds it.
    """

    def __init__(self, count: int | None = 1) -> None:
        self.count = count or min(cpu_count(), _MOST_BY_DEFAULT)
        self._feeders = ThreadPoolExecutor(self.count)
        self._background = ThreadPoolExecutor(1)
        self._lock = threading.Lock()  # over the executors, and whether the pool is closed
        self._executors: list[Any] = []
        self._idle: list[Any] = []
        self._is_closed = False
        self._places = itertools.count(1)
        self._waited_for = 0  # the place of the work that the caller is waiting for, with its own core idle

    def for_work(self, work: object) -> "Workers":
        """Return these workers, or this process alone if they cannot be sent `work`."""
        return self if self.count == 1 or can_be_sent(work) else Workers(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_closed = True
        for executor in self._executors:
            executor.shutdown(kill_workers=True)
        self._background.shutdown(cancel_futures=True)
        self._feeders.shutdown()

    def ahead(self, work: Callable[[], T], sent: object) -> Later[T]:
        """Start work whose jobs run on all of the workers but one, so that this process keeps a core for itself.

        The work itself runs in a thread, so it may do little else than send `sent` to the workers. Its warnings and
        its error come when its result is asked for.
        """
        if self.for_work(sent).count == 1:
            return Later(work)

        place = next(self._places)

        def unseen() -> tuple[T, list[str]]:
            _place.set(place)
            with hidden_progress():
                return with_its_warnings(work)

        future = self._background.submit(unseen)

        def result() -> T:
            self._waited_for = place
            try:
                value, warnings = future.result()
            finally:
                self._waited_for = 0
            warn_of_all(warnings)
            return value

        return Later(result, lambda: not future.done())

    def as_completed(
        self, jobs: Iterable[Callable[[], T]], meanwhile: Callable[[], object] | None = None
    ) -> Iterator[tuple[int, T | Exception]]:
        """Yield each job's position as it ends, with its result or the exception that ended it.

        `meanwhile` is called once the workers have some jobs to get on with, if there are workers.
        """
        if self.count == 1:
            for position, job in enumerate(jobs):
                try:
                    yield position, job()
                except Exception as error:
                    yield position, error
            return
        waiting = enumerate(jobs)
        started: dict[Future[tuple[T, list[str]]], int] = {}

        def start_up_to(most: int) -> None:
            for position, job in itertools.islice(waiting, max(most - len(started), 0)):
                started[self._feeders.submit(self._in_a_process, partial(with_its_warnings, job))] = position

        try:
            start_up_to(_JOBS_TO_GET_ON_WITH * self.count if meanwhile else self._share)
            if meanwhile:
                meanwhile()
            while started:
                future = min(wait(started, return_when=FIRST_COMPLETED).done, key=started.__getitem__)
                position = started.pop(future)
                outcome: Any = future.exception()
                if outcome is None:
                    outcome, warnings = future.result()
                    warn_of_all(warnings)
                start_up_to(self._share)
                yield position, outcome
        finally:
            for future in started:
                future.cancel()

    @property
    def _share(self) -> int:
        """Return how many jobs the calling thread may have under way."""
        return self.count if _place.get() <= self._waited_for else self.count - 1

    def _in_a_process(self, job: Callable[[], T]) -> T:
        with self._lock:
            if self._is_closed:
                raise RunError("The workers have been stopped.")
            executor = self._idle.pop() if self._idle else self._spawned()
            try:
                future: Future[T] = executor.submit(job)
            except BrokenExecutor:  # it was killed while idle, which lost nothing
                executor = self._spawned()
                future = executor.submit(job)
        if isinstance(error := future.exception(), BrokenExecutor):
            raise _explain_death(error)
        self._idle.append(executor)
        return future.result()

    def _spawned(self) -> Any:
        self._executors.append(_spawn())
        return self._executors[-1]


def can_be_sent(work: object) -> bool:
    """Say whether other processes can be given a copy of `work`, which may hold a user's objects."""
    try:
        cloudpickle.dumps(work)
    except Exception as error:  # such as a lock or a connection
        tell(f"The episodes run in this process, since an object cannot be copied to workers ({describe(error)}).")
        return False
    return True


def _spawn() -> Any:
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    leak = {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}  # bytes; by default, loky takes the import of torch for a leak
    return ProcessPoolExecutor(1, initializer=_start_worker, initargs=(os.getpid(),), env=one_thread | leak)


def _explain_death(error: BrokenExecutor) -> RunError:
    _, found, codes = str(error).partition("The exit codes of the workers are ")
    cause = codes.partition("}")[0].lstrip("{") if found else str(error.__cause__ or error)
    return RunError(f"A worker process died ({cause}): the environment or expert crashed it, or memory ran out.")
