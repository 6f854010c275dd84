"""Long work shows a progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_hidden = ContextVar("hidden", default=False)


@contextmanager
def hidden_progress() -> Iterator[None]:
    """Show no bar for the work that is done inside."""
    token = _hidden.set(True)
    try:
        yield
    finally:
        _hidden.reset(token)


@contextmanager
def progress(
    description: str, total: int, unit: str, done: int = 0, hidden: bool = False
) -> Iterator[Callable[[int], None]]:
    """Show a bar and give the function that advances it. Work nested inside shows no bar of its own."""
    if hidden or _hidden.get() or done >= total:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    bar = Progress(
        TextColumn("{task.description:<22}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.completed:,}/{task.total:,} " + unit),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=4,
        speed_estimate_period=600,
    )
    with bar, hidden_progress():
        task = bar.add_task(description, total=total, completed=done)
        yield lambda amount: bar.advance(task, amount)
