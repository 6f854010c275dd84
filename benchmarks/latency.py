"""The time of one step of a robot's loop, on one core, from a driver's dict to the action with all of its checks.

    python -m benchmarks.latency

The arm is made up, and has six joints. Its cameras give 640×480 pixels, and the policy sees 96×96.
"""

import contextlib
import tempfile
import time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import bcnoise
from bcnoise.core.progress import hidden_progress
from bcnoise.imitator.policy import Imitator

_STEPS = 3000
_EPISODES = 40
_LENGTH = 60
_CAMERAS = ("front", "wrist")
_WINDOWS: dict[str, dict[str, Any]] = {
    "one action": {},
    "history 2, chunk 16": {"history": 2, "chunk": 16},
    "history 2, chunk 16, flow": {"history": 2, "chunk": 16, "head": "flow"},
}


def trained(cameras: tuple[str, ...], flags: dict[str, Any]) -> Imitator:
    rng = np.random.default_rng(0)
    episodes = []
    for _ in range(_EPISODES):
        path = np.cumsum(rng.normal(size=(_LENGTH + 1, 6)), axis=0) + rng.normal(0, 20, 6)
        frames = {name: rng.integers(256, size=(_LENGTH, 96, 96, 3), dtype=np.uint8) for name in cameras}
        episodes.append({"observations": {"observation.state": path[:-1], **frames}, "actions": path[1:]})
    return bcnoise.load_policy(bcnoise.train(data=episodes, steps=10, snapshots=0, **flags)["path"])


def milliseconds(policy: Imitator) -> list[float]:
    """Time each step of one episode, the first among them."""
    rng = np.random.default_rng(1)
    frames = {name: rng.integers(256, size=(480, 640, 3), dtype=np.uint8) for name in policy.cameras}
    act = policy.episode()
    joints = np.zeros(6)
    times = []
    for _ in range(_STEPS):
        observation = dict(zip(policy.observation_names, joints.tolist(), strict=True)) | frames
        start = time.perf_counter()
        joints = act(observation)
        times.append(1000 * (time.perf_counter() - start))
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), hidden_progress():
        for cameras, budget in (((), 1), (_CAMERAS, 15)):
            for name, flags in _WINDOWS.items():
                policy = trained(cameras, flags)
                with threadpool_limits(1):
                    times = milliseconds(policy)
                median, slow = np.quantile(times, [0.5, 0.99])
                print(
                    f"{len(cameras)} cameras, {name:<26} median {median:.2f} ms, 99th percentile {slow:.2f} ms "
                    f"({slow / budget:.0%} of {budget} ms), first step {times[0]:.1f} ms",
                    flush=True,
                )


if __name__ == "__main__":
    main()
