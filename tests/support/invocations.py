"""Running commands, and comparing what they give."""

import json
import subprocess
import sys
from dataclasses import dataclass

LANDER = "LunarLanderContinuous-v3"
QUICK = {"steps": 300, "hidden": [32, 32], "episodes": 20, "eval_episodes": 10, "workers": 1, "accelerator": "cpu"}
CART = QUICK | {"env": "scenes:Cart-v0", "expert": "scenes:by_info", "sigma": 0.1, "monitor_episodes": 0}
POINTING = {"env": "scenes:Spot-v0", "expert": "scenes:pointing"}
SPOT = QUICK | POINTING | {"monitor_episodes": 0}


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def text(self):
        assert self.status == 0, self.err
        return " ".join(self.out.split())


def words_of(line, more):
    return [*line.split(), *map(str, more)]


def python(*words, **options):
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, timeout=200, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)


def process(line, *more, **options):
    return python("-m", "bcnoise", *words_of(line, more), **options)


def untimed(result):
    """Without the times of an action, which are the only numbers in a result that a seed does not fix."""
    if isinstance(result, list):
        return [untimed(item) for item in result]
    if isinstance(result, dict):
        return {key: untimed(value) for key, value in result.items() if not key.endswith("microseconds")}
    return result


def without_path(result):
    return {key: value for key, value in result.items() if key != "path"}
