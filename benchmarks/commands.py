"""Whole commands: how soon the light ones start, and the default lander run with and without monitoring."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import LANDER, ROOT, interleaved, ratio, run, seconds

_ACT = f"import bcnoise; bcnoise.load_policy('{ROOT}/bcnoise/experts/bundled/{LANDER}.safetensors')(8 * [0])"
_TRAIN = ["-m", "bcnoise", "train", "--env", LANDER, "--sigma", "0.1"]


def timed(*words: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        return seconds(lambda: run(*words, folder=Path(scratch)))


def main() -> None:
    light = {"train --help": partial(timed, *_TRAIN[:3], "--help"), "import, load and act": partial(timed, "-c", _ACT)}
    medians = interleaved("Starting", "seconds", light | {"import lightning": partial(timed, "-c", "import lightning")})
    for name in light:
        ratio(medians, name, "import lightning")
    runs = {"default": partial(timed, *_TRAIN), "unmonitored": partial(timed, *_TRAIN, "--monitor-episodes", "0")}
    ratio(interleaved("The lander command", "seconds", runs), "default", "unmonitored")


if __name__ == "__main__":
    main()
