"""An exported policy acts under LeRobot's own commands as it does in bcnoise."""

import json
import os
import pty
import re
import shlex
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from arms import GOAL, JOINTS, filmed, reaches, view_of
from numpy.testing import assert_allclose
from pytest import approx
from stored_files import ROOT

import bcnoise
from bcnoise.core.seeds import generator

pytestmark = pytest.mark.usefixtures("blank_figures")

NAMES = [f"{joint}.pos" for joint in JOINTS]
ROBOT = "--robot.discover_packages_path=lerobot_arm --robot.type=toy_arm --play_sounds=false"
SHORT = {"steps": 200, "snapshots": 0, "workers": 1}


@pytest.fixture
def run(lerobot):
    """Run a line in LeRobot's environment, and give all that it printed."""

    def command(line, status=0, keys=""):
        program, *words = shlex.split(line)
        environment = os.environ | {"PYTHONPATH": str(ROOT / "tests/support")}
        keyboard, terminal = pty.openpty()
        Path("arm.jsonl").write_text("")
        with Path("printed.txt").open("w") as log:
            options = {"stdin": terminal, "stdout": log, "stderr": log, "env": environment}
            process = subprocess.Popen([lerobot / program, *words], **options)
        try:
            while keys and not Path("arm.jsonl").stat().st_size and process.poll() is None:
                time.sleep(0.1)
            for key in keys:
                time.sleep(2)
                os.write(keyboard, key.encode())
            process.wait(300)
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
        printed = Path("printed.txt").read_text()
        assert process.returncode == status, printed[-3000:]
        return printed

    return command


def commanded():
    """Return the joints at each command that the arm got, and that command."""
    steps = np.array([json.loads(line) for line in Path("arm.jsonl").read_text().splitlines()])
    return steps[:, 0], steps[:, 1]


def test_the_manuals_way_from_a_lerobot_folder_to_a_second_round(run, cli):
    page = (ROOT / "docs/learn-from-recordings.md").read_text()
    run("python -m lerobot_arm.record my-robot")
    Path("trials.csv").write_text(re.search("```csv\n(.*?)```", page, re.DOTALL)[1])
    for line in "".join(re.findall("```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        if line.startswith("bcnoise"):
            shorter = ["--steps", "1000", "--snapshots", "0"] if " train " in line else []
            outcome = cli("", *shlex.split(line)[1:], *shorter)
            assert outcome.status == 0, outcome.err
            continue
        line = line.replace("$ROBOT", ROBOT).replace("$LEADER", "--teleop.type=toy_leader")
        run(line, keys=" \t\t  \t\t" if "dagger" in line else "")
        if "episodic" in line:
            joints, commands = (steps[:45] for steps in commanded())
            act = bcnoise.load_policy(re.search(r"policies/(\w+)", line).expand(r"checkpoints/\1")).episode()
            frames = ({"front": view_of(one, 0, 128), "wrist": view_of(one, 1, 128)} for one in joints)
            driver = (
                dict(zip(NAMES, np.float32(one), strict=True)) | own for one, own in zip(joints, frames, strict=True)
            )
            assert_allclose(commands, list(map(act, driver)), atol=1e-4, rtol=0)
            assert commands[-1] == approx(GOAL, abs=5)
    assert "second" in outcome.out
    first, second = (bcnoise.load_policy(f"checkpoints/{name}") for name in ("first", "second"))
    assert (first.origin["train"]["episodes"], second.origin["train"]["episodes"]) == (12, 14)
    assert second.cameras["observation.images.wrist"] == {"shape": (96, 96, 3), "colours": "RGB"}
    assert "no column next.success" in cli("trials rollout_first").err


@pytest.mark.parametrize("head", ["l1", "flow"])
def test_whole_episodes_with_a_history_chunks_cameras_and_tasks_are_equal(run, head):
    tasks = {"Left.": GOAL * [-1, 1, 1], "right": GOAL}
    data = filmed([one | {"task": task} for task, goal in tasks.items() for one in reaches(8, goal)])
    trained = bcnoise.train(data=data, history=3, chunk=8, execute=3, head=head, **SHORT)
    policy = bcnoise.load_policy(trained["path"])
    assert len(policy.window.tasks) == 2
    paths = np.float32([reaches(1, goal, seed=5)[0]["observation.state"] for goal in tasks.values()]).swapaxes(0, 1)
    given = {"observation.state": paths}
    for camera, name in enumerate(policy.cameras):
        given[name] = np.array([[view_of(joints, camera, 50) for joints in step] for step in paths])
    noise = np.stack([generator(seed, "sampling").standard_normal((14, 8, 3)) for seed in range(2)], axis=1)
    np.savez("given.npz", tasks=["left", "RIGHT"], noise=noise, **given)
    run(f"python -m lerobot_arm.replay {bcnoise.export(trained, format='lerobot')['path']}")

    found = np.load("found.npz")
    for row, task in enumerate(tasks):
        act = policy.episode(row, task=task)
        for step in range(len(paths)):
            action = act({key: steps[step, row] for key, steps in given.items()})
            assert_allclose(found["actions"][step, row], action, atol=1e-4, rtol=0)
            assert found["scores"][step, row] == approx(act.unfamiliarity, abs=1e-4)


def test_lerobots_evaluation_on_push_t_has_bcnoises_actions_and_goes_back_into_trials(run, imported):
    """A policy that circles is recorded there, and one with a camera is cloned from that recording."""
    turn = np.array([[np.cos(0.2), np.sin(0.2)], [-np.sin(0.2), np.cos(0.2)]])
    places = np.random.default_rng(0).uniform(0, 512, (10, 100, 2)).astype(np.float32)
    data = [{"observations": one, "actions": np.float32(256 + 0.9 * (one - 256) @ turn)} for one in places]
    bcnoise.export(bcnoise.train(data=data, **SHORT), format="lerobot", out="circling")
    pusht = "--env.type=pusht --eval.use_async_envs=false"
    recording = "--eval.n_episodes=1 --eval.batch_size=1 --eval.recording=true"
    run(f"lerobot-eval --policy.path=circling {pusht} {recording} --output_dir=circled")
    (folder,) = (info.parent.parent for info in Path("circled").rglob("info.json"))
    assert bcnoise.trials(folder)["policies"][0]["trials"] == 1

    _, result = imported(folder, "--image-size", "96")
    trained = bcnoise.train(data=result["path"], history=2, chunk=16, **SHORT)
    bcnoise.export(trained, format="lerobot", out="policy")
    episodes = "--eval.n_episodes=2 --eval.batch_size=2 --policy.check=false"
    run(f"python -m lerobot_arm.evaluate --policy.path=policy {pusht} {episodes} --output_dir=first")

    steps = np.load("steps.npz")
    assert len(steps["actions"]) == 300
    for row in range(2):
        act = bcnoise.load_policy(trained["path"]).episode(check=False)
        seen = zip(steps["joints"][:, row], steps["frames"][:, row], strict=True)
        actions = [act({"observation.state": joints, "observation.image": frame}) for joints, frame in seen]
        assert_allclose(steps["actions"][:, row], actions, atol=1e-4, rtol=0)
    (judged,) = bcnoise.trials("first")["policies"]
    assert (judged["name"], judged["trials"], judged["successes"]) == ("first", 2, 0)


def test_a_robot_in_radians_or_at_another_rate_gets_no_command_and_one_in_another_order_the_right_ones(run, recorded):
    backwards = [one | {"action": one["action"][:, ::-1]} for one in reaches()]
    recorded(backwards, states=NAMES, actions=NAMES[::-1], fps=20)
    bcnoise.export(bcnoise.train(data="d", **SHORT | {"steps": 1000}), format="lerobot", out="policy")
    line = f"lerobot-rollout {ROBOT} --policy.path=policy --duration=3 --return_to_initial_position=false"
    assert "Give --fps=20" in run(line, status=1) and not Path("arm.jsonl").read_text()
    assert "probably in radians" in run(f"{line} --fps=20 --robot.scale=0.01745", status=1)
    assert not Path("arm.jsonl").read_text()
    run(f"{line} --fps=20")
    assert commanded()[1][-1] == approx(GOAL, abs=3)
