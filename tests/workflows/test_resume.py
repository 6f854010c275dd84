"""A command that was interrupted goes on to the same result."""

import json
import shutil
from pathlib import Path

import gymnasium
import pytest
from interruptions import train_until
from invocations import QUICK, untimed
from stored_files import FIXTURES

import bcnoise
from bcnoise.config.runs import Run
from bcnoise.core.files import working_in

pytestmark = pytest.mark.usefixtures("blank_figures")

LEVEL = {"env": "rigs:Level-v0", "expert": "rigs:halve", "workers": 1, "sigma": 0.1}
TINY = QUICK | LEVEL | {"steps": 5, "snapshots": 0, "eval_episodes": 2, "alpha": 1, "success_return": -9}


@pytest.mark.parametrize("method", ["bc", "dart", "dagger"])
def test_a_run_stopped_at_each_snapshot_ends_with_the_same_policy(method, monkeypatch):
    flags = QUICK | {"env": "toy:Clock-v0", "expert": "toy:follow", "sigma": 0.1, "method": method}
    flags |= {"rounds": 1 if method == "bc" else 2}
    flags |= {"steps": 40, "snapshots": 4, "monitor_episodes": 0}
    bcnoise.train(out="whole", **flags)
    seen, snapshot = [], Run.snapshot

    def stop_once(run, update):
        seen.append(update)
        if seen.count(update) == 1:
            raise KeyboardInterrupt
        return snapshot(run, update)

    monkeypatch.setattr(Run, "snapshot", stop_once)
    for where in [{"out": "stopped"}, *3 * [{"resume": "stopped"}]]:
        with pytest.raises(KeyboardInterrupt):
            bcnoise.train(**where, **flags)
    bcnoise.train(resume="stopped", **flags)
    assert seen == [10, 10, 20, 20, 30, 30, 40, 40]  # each time from the last checkpoint, not from the start
    for name in ("policy.safetensors", "best.safetensors"):
        assert Path("stopped", name).read_bytes() == Path("whole", name).read_bytes()
    stopped, whole = (json.loads(Path(run, "metrics.json").read_text()) for run in ("stopped", "whole"))
    assert untimed(stopped) == untimed(whole)


def test_a_folder_in_use_cannot_be_resumed_and_settings_cannot_change(cli):
    cli("collect --env Pendulum-v1 --episodes 1 --workers 1 --out kept")
    with working_in(Path("kept")):
        assert "Another bcnoise command" in cli("collect --resume kept").err
    assert "cannot change on --resume" in cli("collect --resume kept --sigma 0.3").err


def test_a_stray_checkpoint_is_not_resumed_under_slurm(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "1")
    monkeypatch.setenv("SLURM_JOB_NAME", "job")
    Path("hpc_ckpt_1.ckpt").write_text("another job's")
    assert bcnoise.train(env="toy:Clock-v0", expert="toy:follow", snapshots=0, **QUICK)["clean"]["rmse"] < 0.05


def test_resume_collects_again_where_another_run_has_taken_its_datasets_name():
    flags = TINY | {"steps": 4, "snapshots": 2, "monitor_episodes": 0}
    whole = bcnoise.train(**flags)["path"]
    shutil.rmtree("data")
    train_until(4, out="a", **flags)
    shutil.rmtree("data")
    bcnoise.train(**flags | {"episodes": 2, "env_kwargs": {"gain": 2}})
    assert "another run's dataset" in bcnoise.train(resume="a", **flags)["warnings"][0]
    assert [len(bcnoise.load_dataset(folder)) for folder in sorted(Path("data").iterdir())] == [2, 20]
    assert bcnoise.load_policy("a").fingerprint == bcnoise.load_policy(whole).fingerprint


def test_resume_refuses_other_episodes_under_the_name_of_its_data():
    flags = TINY | {"steps": 4, "snapshots": 2, "monitor_episodes": 0, "data": "shown"}
    bcnoise.collect(episodes=20, out="shown", **LEVEL)
    train_until(4, out="a", **flags)
    shutil.rmtree("shown")
    bcnoise.collect(episodes=20, out="shown", seed=1, **LEVEL)
    with pytest.raises(bcnoise.InputError, match="no longer holds the episodes"):
        bcnoise.train(resume="a", **flags)


def test_a_run_of_the_first_release_knows_its_dataset_by_its_episodes(cli):
    shutil.copytree(FIXTURES / "format1", ".", dirs_exist_ok=True)
    shutil.rmtree("data/Pendulum-dart-sigma0.2-001")
    shutil.copytree("data/Pendulum-bc-sigma0.2-001", "data/Pendulum-dart-sigma0.2-001")
    outcome = cli("train --resume killed")
    assert outcome.status == 2 and "another run's dataset" in outcome.err
    assert len(bcnoise.load_dataset("data/Pendulum-dart-sigma0.2-001")) == 4


def test_an_environment_that_was_reset_by_hand_is_still_the_same_one():
    env = gymnasium.make("Pendulum-v1", max_episode_steps=5)
    given = {"env": env, "expert": lambda observation: -observation[1:2]}
    first = bcnoise.collect(episodes=2, out="data", **given)
    env.reset()
    env.step([1.0])
    assert bcnoise.collect(resume="data", **given)["env"] == first["env"]


def test_a_controller_that_reads_another_gain_from_a_file_does_not_resume():
    Path("reading.py").write_text("def act(observation):\n    return float(open('gain').read()) * observation[1:2]")
    Path("gain").write_text("-1")
    given = {"env": "Pendulum-v1", "expert": "reading:act", "workers": 1}
    bcnoise.collect(episodes=2, max_episode_steps=5, out="data", **given)
    assert bcnoise.collect(resume="data", **given)["episodes"] == 2
    Path("gain").write_text("-0.5")
    with pytest.raises(bcnoise.InputError, match="The expert has changed"):
        bcnoise.collect(resume="data", **given)
