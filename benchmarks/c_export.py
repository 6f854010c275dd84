"""One action of the default lander network in C and through ONNX Runtime, and its size on a Cortex-M4.

Give a run to measure that one. It needs a C compiler and Debian's gcc-arm-none-eabi.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

import bcnoise
from bcnoise.core.episodes import Episode
from bcnoise.experts.c_policy import CPolicy, compile_policy
from benchmarks.measuring import LANDER, interleaved, ratio, seconds

CORTEX_M4 = ["-std=c99", "-O2", "-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard", "-fstack-usage"]
FLAGS = ["-O2", "-O3 -march=native"]


def in_c(policy: CPolicy, episode: Episode) -> float:
    return 1e6 * float(np.median([policy.seconds_for_an_action(episode) for _ in range(20)]))


def through_onnx(path: Path, observations: np.ndarray) -> float:
    """On one thread, with its inputs made beforehand. The time includes the call from Python."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    feeds = [{"observations": row[None]} for row in observations]
    times = [seconds(lambda: [session.run(["actions"], feed) for feed in feeds]) for _ in range(20)]
    return 1e6 * float(np.median(times)) / len(feeds)


def print_size_on_a_cortex_m4(source: Path) -> None:
    Path(source.parent, "state.c").write_text('#include "policy.h"\npolicy_state state;\n')
    subprocess.run(["arm-none-eabi-gcc", *CORTEX_M4, "-c", source.name, "state.c"], cwd=source.parent, check=True)
    print("\nOn a Cortex-M4, in bytes: text is flash, and bss the caller's state", flush=True)
    subprocess.run(["arm-none-eabi-size", "policy.o", "state.o"], cwd=source.parent, check=True)
    print(f"Stack of each function:\n{source.with_suffix('.su').read_text()}")


def main(run: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "policy.c")
        graph = Path(scratch, "policy.onnx")
        data = bcnoise.collect(env=LANDER, sigma=0.1, episodes=10, out=Path(scratch, "data"))["path"]
        episode = bcnoise.load_dataset(data)[0]
        run = run or bcnoise.train(data=data, steps=1000, eval_episodes=2, out=Path(scratch, "run"))["path"]
        bcnoise.export(run, format="c", out=source)
        bcnoise.export(run, out=graph)
        contenders = {"ONNX Runtime": partial(through_onnx, graph, episode.observations)}
        for flags in FLAGS:
            os.environ["CFLAGS"] = flags
            contenders[f"C, {flags}"] = partial(in_c, compile_policy(source), episode)
        times = interleaved("One action", "µs", contenders)
        for flags in FLAGS:
            ratio(times, "ONNX Runtime", f"C, {flags}")
        print_size_on_a_cortex_m4(source)


if __name__ == "__main__":
    main(*sys.argv[1:])
