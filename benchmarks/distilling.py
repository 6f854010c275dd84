"""Collecting from a legged robot's teacher, beside a bare loop. Give the path of Playground's go1_policy.onnx."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import envpool
import numpy as np
import onnxruntime

import bcnoise
from bcnoise.core.progress import hidden_progress
from benchmarks.measuring import interleaved, ratio, run_with_peak, seconds

GO1 = "Go1JoystickFlatTerrain-v1"
_EPISODES = 96
_STEPS = 20_000


def bare(teacher: Path, slots: int) -> float:
    """Return the steps per second of `env.step` and the teacher alone, once both have been made."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(teacher, options)
    name = session.get_inputs()[0].name
    pool = envpool.make_gymnasium(GO1, num_envs=slots, num_threads=1)

    def loop() -> None:
        observations, _ = pool.reset()
        for _ in range(_STEPS // slots):
            states = observations["state"].astype(np.float32)
            actions = np.concatenate([session.run(None, {name: state[None]})[0] for state in states])
            observations, *_ = pool.step(actions.astype(float))

    return _STEPS / seconds(loop)


def ours(teacher: Path, folder: Path) -> float:
    """Return the steps per second of the whole of `collect` on one worker, with its checks and its writing."""
    out = tempfile.mkdtemp(dir=folder)
    collect = partial(bcnoise.collect, env=GO1, expert=teacher, sigma=0.1, episodes=_EPISODES, workers=1, out=out)
    elapsed = seconds(collect)
    return sum(map(len, bcnoise.load_dataset(out))) / elapsed


def main(path: str) -> None:
    teacher = Path(path).resolve()
    with tempfile.TemporaryDirectory() as scratch, hidden_progress():
        contenders = {f"bare loop, {slots} slots": partial(bare, teacher, slots) for slots in (1, 4, 16)}
        medians = interleaved(
            "Collecting on Go1", "steps/s", contenders | {"bcnoise": partial(ours, teacher, Path(scratch))}
        )
        for name in contenders:
            ratio(medians, "bcnoise", name)
        for episodes in (_EPISODES, 4 * _EPISODES):
            command = f"-m bcnoise collect --env {GO1} --sigma 0.1 --workers 1 --episodes {episodes} --expert"
            _, peak = run_with_peak(*command.split(), str(teacher), folder=Path(scratch))
            print(f"  Peak memory for {episodes} episodes: {peak:,.0f} MiB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
