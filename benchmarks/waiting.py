"""How long the README's command and a study of 20 small runs take, beside another checkout of bcnoise.

mkdir OTHER && git archive COMMIT | tar -x -C OTHER
python -m benchmarks.waiting OTHER
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measuring import ROOT, interleaved, ratio

WORK = {
    "readme": "train --env LunarLanderContinuous-v2 --sigma 0.1",
    "study": "study --env Pendulum-v1 --sigmas 0 0.1 0.3 0.5",
}


def timed(checkout: Path, line: str) -> float:
    """Run a command in a new process, and print its scores, so that speed is not bought with them."""
    command = [sys.executable, "-m", "bcnoise", *line.split(), "--json"]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, check=True)
        seconds = time.perf_counter() - start
    result = json.loads(done.stdout)
    scores = [arm["normalized_score"]["mean"] for arm in result.get("arms", ())] or [
        result["clean"]["normalized_score"]
    ]
    print(f"  {checkout.name}: {seconds:.1f} s, scores {' '.join(f'{score:.4f}' for score in scores)}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path)
    parser.add_argument("--only", choices=WORK)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    checkouts = {"the other": options.other.resolve(), "this one": ROOT}
    for name in [options.only] if options.only else WORK:
        contenders = {label: partial(timed, checkout, WORK[name]) for label, checkout in checkouts.items()}
        ratio(interleaved(f"bcnoise {WORK[name]}", "seconds", contenders, options.repeats), *checkouts)


if __name__ == "__main__":
    main()
