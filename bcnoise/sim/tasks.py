"""Tasks are independent, resumable pieces of work that run on local processes or a Dask cluster."""

import logging
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

from bcnoise.core.errors import InputError, RunError, describe, require
from bcnoise.core.files import Json, read_json, write_file, write_json
from bcnoise.core.formats import TASK
from bcnoise.core.notices import warn, warn_of_all, with_its_warnings
from bcnoise.core.progress import hidden_progress, progress
from bcnoise.sim.workers import Workers, can_be_sent

Task = Callable[[], Json]

_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 120
_POLL_SECONDS = 5
# Thread counts and warning filters belong to the process, so a threaded Dask worker takes tasks in turn.
_ONE_AT_A_TIME = Lock()


@dataclass(frozen=True)
class Outcomes:
    """Outcomes hold, by name, the result of each task that finished and the error of each that failed."""

    results: dict[str, Json]
    failures: dict[str, Exception]

    def raise_failures(self) -> None:
        """Raise one error for all failed tasks. It blames the user's input only if no task has succeeded."""
        if not self.failures:
            return
        name, error = next(iter(self.failures.items()))
        total = len(self.failures) + len(self.results)
        kind = InputError if isinstance(error, InputError) and not self.results else RunError
        raise kind(
            f"{len(self.failures)} of {total} tasks failed, and the others are saved. "
            f"The first was {name}: {describe(error)}"
        )


def run_tasks(tasks: Mapping[str, Task], folder: Path, workers: int | None, scheduler: str | None) -> Outcomes:
    """Run the tasks that have no result in `folder` yet, and save each as it ends.

    A task carries all that it needs and returns plain data, so workers need no shared file system. Under `files` it
    may return contents by their paths from the folder's parent.
    """
    paths = {name: folder / f"{name}.json" for name in tasks}
    results = {name: read_json(path, TASK) for name, path in paths.items() if path.exists()}
    missing = [name for name in tasks if name not in results]
    jobs = [partial(_run_alone, tasks[name]) for name in missing]
    failures = {}
    if (scheduler or workers != 1) and not can_be_sent(jobs):
        workers = 1
        scheduler = None
    outcomes = _on_cluster(jobs, scheduler) if scheduler and jobs else _locally(jobs, workers)
    with closing(outcomes), progress("Working", len(tasks), "tasks", len(results)) as advance:
        for position, outcome in outcomes:
            name = missing[position]
            if isinstance(outcome, Exception):
                warn(f"The task {name} failed: {describe(outcome)}")
                failures[name] = outcome
            else:
                _write_files(folder.parent, outcome.pop("files", {}))
                results[name] = {"format": TASK.newest, **outcome}
                write_json(paths[name], results[name])
            advance(1)
    for name in tasks:
        warn_of_all(results.get(name, {}).pop("warnings", []))
    return Outcomes(results, failures)


def _write_files(root: Path, contents: Mapping[str, str | bytes]) -> None:
    for name, content in contents.items():
        path = root / name
        path.parent.mkdir(exist_ok=True)
        write_file(path, content)


def _run_alone(task: Task) -> Json:
    with _ONE_AT_A_TIME, hidden_progress():
        result, warnings = with_its_warnings(task)
    return result | {"warnings": warnings}


def _locally(jobs: Sequence[Task], count: int | None) -> Generator[tuple[int, Json | Exception]]:
    with Workers(count) as workers:
        yield from workers.as_completed(jobs)


def connect(address: str) -> Any:
    """Return a client of the Dask scheduler at `address`, or refuse the address."""
    distributed = require("distributed", "dask")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address} ({describe(error)}).") from error


def _on_cluster(jobs: Sequence[Task], address: str) -> Generator[tuple[int, Json | Exception]]:
    with _without_dasks_log(), connect(address) as client:
        try:
            yield from _as_completed(client, jobs)
        except Exception as error:  # which class Dask raises depends on the moment at which the connection breaks
            raise RunError(f"The Dask scheduler at {address} is gone or has no worker ({describe(error)}).") from error


@contextmanager
def _without_dasks_log() -> Iterator[None]:
    """Silence Dask's client, which logs a traceback for each attempt to reach a lost scheduler."""
    require("distributed", "dask")  # which sets the levels
    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado.application")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _as_completed(client: Any, jobs: Sequence[Task]) -> Generator[tuple[int, Json | Exception]]:
    distributed = require("distributed", "dask")
    prefix = f"bcnoise-{uuid.uuid4().hex}"
    pending = {client.submit(job, key=f"{prefix}-{n}"): n for n, job in enumerate(jobs)}
    while pending:
        if client.status != "running":
            raise ConnectionError("the connection was lost")
        client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        try:
            done = distributed.wait(list(pending), timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED").done
        except TimeoutError:
            continue
        for future in done:
            try:
                outcome = future.result(timeout=_POLL_SECONDS)
            except TimeoutError:  # its worker died before the result was fetched, so it is run again
                continue
            except Exception as error:
                if future.status != "error":  # the fault is not the task's
                    raise
                outcome = error
            yield pending.pop(future), outcome
