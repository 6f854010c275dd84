"""Jobs run in spawned processes that end with their parent. A death is reported against the job that caused it."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import partial
from typing import Any, Self, TypeVar

import cloudpickle
from loky import ProcessPoolExecutor, cpu_count

from bcnoise.core.errors import RunError, describe
from bcnoise.core.notices import tell, warn_of_all, with_its_warnings

T = TypeVar("T")

_MOST_BY_DEFAULT = 8


def _start_worker(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, by killing its workers
    threading.Thread(target=leave_with_parent, daemon=True).start()


class Workers:
    """A pool runs jobs on `count` processes, each started when first needed. With one, jobs run in this process.

    The processes come from loky, which unlike multiprocessing does not run the user's script again.
    Each has an executor of its own, because one death fails every job of a shared executor.
    """

    def __init__(self, count: int | None = 1) -> None:
        self.count = count or min(cpu_count(), _MOST_BY_DEFAULT)
        self._idle: list[Any] = []
        self._busy: dict[Future[Any], tuple[int, Any]] = {}

    def for_work(self, work: object) -> "Workers":
        """Return these workers, or this process alone if they cannot be sent `work`."""
        return self if self.count == 1 or can_be_sent(work) else Workers(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        busy = [executor for _, executor in self._busy.values()]
        for executor in [*self._idle, *busy]:
            executor.shutdown(kill_workers=True)

    def as_completed(self, jobs: Iterable[Callable[[], T]]) -> Iterator[tuple[int, T | Exception]]:
        """Yield each job's position as it ends, with its result or the exception that ended it."""
        if self.count == 1:
            for position, job in enumerate(jobs):
                try:
                    yield position, job()
                except Exception as error:
                    yield position, error
            return
        waiting = enumerate(jobs)
        self._start_jobs(waiting)
        while self._busy:
            future = wait(self._busy, return_when=FIRST_COMPLETED).done.pop()
            position, executor = self._busy.pop(future)
            outcome: Any = future.exception()
            if outcome is None:
                outcome, warnings = future.result()
                warn_of_all(warnings)
            if isinstance(outcome, BrokenExecutor):
                executor.shutdown(kill_workers=True)
                outcome = _explain_death(outcome)
            else:
                self._idle.append(executor)
            self._start_jobs(waiting)
            yield position, outcome

    def _start_jobs(self, waiting: Iterator[tuple[int, Callable[[], T]]]) -> None:
        while len(self._busy) < self.count and (entry := next(waiting, None)):
            position, work = entry
            job = partial(with_its_warnings, work)
            executor = self._idle.pop() if self._idle else _spawn()
            try:
                future = executor.submit(job)
            except BrokenExecutor:  # it was killed while idle, which lost nothing
                executor = _spawn()
                future = executor.submit(job)
            self._busy[future] = position, executor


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
