"""Interleaved repeats, and subprocesses that are measured from outside."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import bcnoise
from bcnoise.core.policy import Policy
from bcnoise.imitator.policy import Imitator

ROOT = Path(__file__).parent.parent
LANDER = "LunarLanderContinuous-v3"
CHEETAH = "HalfCheetah-v5"


def interleaved(
    title: str, unit: str, contenders: Mapping[str, Callable[[], float]], repeats: int = 3
) -> dict[str, float]:
    """Take turns, so that a drift in the machine's speed falls on all alike. Print and return the medians."""
    rounds = [{name: measure() for name, measure in contenders.items()} for _ in range(repeats)]
    medians = {name: statistics.median(one[name] for one in rounds) for name in contenders}
    print(f"\n{title} ({unit}; median and range of {repeats})")
    for name, median in medians.items():
        values = [one[name] for one in rounds]
        print(f"  {name:<34}{median:>10,.5g}  [{min(values):,.5g}, {max(values):,.5g}]", flush=True)
    return medians


def ratio(medians: Mapping[str, float], first: str, second: str) -> None:
    print(f"  {first} / {second}: {medians[first] / medians[second]:.2f}", flush=True)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run(*words: object, folder: Path = ROOT, python: Path | str = sys.executable) -> str:
    """Give a new Python process's standard output."""
    done = subprocess.run([python, *map(str, words)], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def peer(name: str, folder: Path, job: str, expert: Policy | None = None, **options: object) -> Any:
    """Run a job of benchmarks/peers in the peer's environment. The expert is the bundled lander, unless given."""
    python = ROOT / ".peers" / name / "bin/python"
    if not python.exists():
        sys.exit("The peers are not installed: run `make peers`.")
    expert = expert or bcnoise.load_expert(env=LANDER)
    assert isinstance(expert, Imitator) and not expert.inputs.centre.any()
    dense = expert.dense
    assert dense and (dense.activation, dense.squash) in (("tanh", False), ("relu", True))
    np.savez(folder / "expert.npz", *(array for linear in dense.linears for array in linear), squash=dense.squash)
    script = ROOT / "benchmarks/peers" / f"with_{name}.py"
    printed = run(script, job, json.dumps(options), folder=folder, python=python)
    return json.loads(printed.splitlines()[-1])


# A process's peak starts at its parent's size, so a small parent stands in between.
_PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run_with_peak(*words: str, folder: Path) -> tuple[str, float]:
    """A new Python process's standard output, and its peak memory in MiB."""
    printed, _, peak = run("-c", _PEAK, *words, folder=folder).rstrip().rpartition("\n")
    return printed, int(peak) / (2**20 if sys.platform == "darwin" else 2**10)
