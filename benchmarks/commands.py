"""How soon the commands that need no torch start."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import LANDER, ROOT, interleaved, ratio, run, seconds

_ACT = f"import bcnoise; bcnoise.load_policy('{ROOT}/bcnoise/experts/bundled/{LANDER}.safetensors')(8 * [0])"


def timed(*words: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        return seconds(lambda: run(*words, folder=Path(scratch)))


def main() -> None:
    with tempfile.TemporaryDirectory() as data:
        run("-m", "bcnoise", "data", "import", "examples/recordings.csv", "--out", data)
        light = {
            "--help": partial(timed, "-m", "bcnoise", "--help"),
            "data info": partial(timed, "-m", "bcnoise", "data", "info", data),
            "import, load and act": partial(timed, "-c", _ACT),
        }
        heavy = {"import lightning": partial(timed, "-c", "import lightning")}
        medians = interleaved("Starting", "seconds", light | heavy)
    for name in light:
        ratio(medians, name, "import lightning")


if __name__ == "__main__":
    main()
