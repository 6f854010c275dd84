"""Files that earlier releases stored open in this one. Never rewrite a fixture."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from invocations import QUICK
from numpy.testing import assert_allclose
from pytest import approx
from stored_files import FIXTURES

import bcnoise
from bcnoise.config.merging import resolve
from bcnoise.config.settings import TrainSettings
from bcnoise.imitator.files import read_header

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.fixture(autouse=True)
def fixtures(in_empty_folder):
    shutil.copytree(FIXTURES / "format1", ".", dirs_exist_ok=True)


def test_a_format_1_dataset_opens():
    first, second = bcnoise.load_dataset("dataset")
    assert (len(first), first.seed, second.seed, first.terminated) == (20, 241014289, 728723011, False)
    assert (first.actor, first.purpose, first.noise_law.sigma, second.index) == ("expert", "collection", 0.2, 1)
    assert [first.total_reward, second.total_reward] == approx([-2.35002684, -0.06148363])
    assert_allclose(first.observations[3], [0.964477, 0.26416674, 0.4805505])
    assert_allclose([first.labels[3], first.noise[3], first.executed[3]], [[-2], [0.09991662], [-1.9000834]])
    assert_allclose(first.final_observation, [0.9479329, 0.31847012, -0.20226666])


def test_a_seed_still_gives_the_episodes_that_it_gave():
    again = bcnoise.load_dataset(bcnoise.collect(config="dataset/config.yaml")["path"])
    for new, old in zip(again, bcnoise.load_dataset("dataset"), strict=True):
        assert (new.seed, new.identity) == (old.seed, old.identity)
        assert_allclose(new.executed, old.executed, atol=1e-4)


def test_a_format_1_policy_acts():
    assert bcnoise.load_policy("run").fingerprint == "68ec4484d8a59e2e"
    assert_allclose(bcnoise.load_policy("run")([[1, 0, 0], [0, 1, -2]]), [[-0.32894883], [-1.915781]], atol=1e-6)
    assert bcnoise.load_policy("run/snapshots/step-0000100.safetensors")([1, 0, 0])[0] == approx(-0.3545599, abs=1e-6)


def test_a_format_1_run_is_evaluated_and_resumed():
    evaluated = bcnoise.evaluate("run", workers=1, repeat=True)
    Path("run/metrics.json").unlink()
    for result in (evaluated, bcnoise.train(resume="run")):
        assert result["clean"]["gap"] == approx({"mean": 4.08646, "low": -11.71803, "high": 19.89094}, abs=1e-3)
        assert result["theorem8"]["bound"] == approx(141175.1, rel=1e-4)


def test_a_format_1_run_that_was_killed_ends_as_its_release_would_have_ended_it():
    """DART, killed halfway through the second of four rounds. The values are those of the uninterrupted run."""
    result = bcnoise.train(resume="killed")
    assert_allclose(bcnoise.load_policy("killed")([[1, 0, 0], [0, 1, -2]]), [[-0.9191315], [-0.9729919]], atol=1e-4)
    assert result["train"]["noise"]["covariance"] == [[approx(2.56875, abs=1e-3)]]
    assert result["train"]["validation_rmse"] == approx(1.066823, abs=1e-3)
    assert len(bcnoise.load_dataset("data/Pendulum-dart-sigma0.2-001")) == 8


def written(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder, "tasks").iterdir()}


def test_a_format_1_study_is_read_from_its_tasks():
    before = written("study")
    result = bcnoise.study(resume="study")
    assert written("study") == before, "a task was run again"
    arms = result["arms"]
    assert [arm["training_episodes"] for arm in arms] == [7, 5] and "different numbers" in result["warnings"][0]
    assert [arm["return"]["mean"] for arm in arms] == approx([-134.1674942, -132.1111089])


def test_a_format_1_sweep_is_read_from_its_tasks():
    before = written("sweep")
    (curve,) = bcnoise.sweep(resume="sweep")["curves"]
    assert written("sweep") == before, "a task was run again"
    assert [point["return"]["mean"] for point in curve["points"]] == approx([-128.0424736, -128.8810510])


def test_a_format_2_run_that_was_killed_resumes_and_its_policies_act():
    shutil.copytree(FIXTURES / "format2", "second")
    model, observations = "own_models:Line", [[1, 0, 0], [0, 1, -2]]
    bcnoise.train(resume="second/killed", model=model)
    for path in ("second/policy.safetensors", "second/killed"):
        assert_allclose(
            bcnoise.load_policy(path, model=model)(observations), [[-0.39597287774086], [0.1669468879699707]], atol=1e-4
        )


def test_a_format_3_run_with_images_and_chunks_resumes_and_its_policies_act():
    shutil.copytree(FIXTURES / "format3", "third")
    bcnoise.train(resume="third/killed")
    frames = np.asarray(bcnoise.load_dataset("third/data/Pendulum-bc-sigma0.2-001")[0].images["pixels"])
    assert (frames.shape, frames.sum(), frames[3, 4, 4].tolist()) == ((10, 8, 8, 3), 484617, [231, 225, 225])
    steps = [([1, 0, 0], 250), ([0, 1, -2], 240)]
    for path in ("third/policy.safetensors", "third/killed"):
        act = bcnoise.load_policy(path).episode()
        actions = [act({"state": state, "pixels": np.full((8, 8, 3), grey, np.uint8)}) for state, grey in steps]
        assert_allclose(actions, [[-0.8468455076217651], [-0.8951736688613892]], atol=1e-3)


def test_a_format_4_network_without_keypoints_acts_resumes_and_is_trained_further():
    shutil.copytree(FIXTURES / "format4", "fourth")
    task = {"env": "scenes:Spot-v0", "expert": "scenes:pointing"}
    left = np.zeros((16, 16, 3), np.uint8)
    left[:, 0] = 255, 100, 0
    snapshot = Path("fourth/killed/snapshots/step-0000100.safetensors")
    policy = bcnoise.load_policy(snapshot)
    assert (policy.fingerprint, policy(left)[0]) == ("e5c020870dded2da", approx(-0.77222, abs=1e-4))
    further = bcnoise.train(init=snapshot, camera=32, episodes=3, steps=1, lr=1e-7, eval_episodes=2, workers=1, **task)
    assert bcnoise.load_policy(further["path"])(left)[0] == approx(-0.77222, abs=1e-3)
    bcnoise.train(resume="fourth/killed", **task)
    assert bcnoise.load_policy("fourth/killed")(left)[0] == approx(-0.75, abs=0.1)  # the mean gain


@pytest.mark.parametrize("name", ["chunks.safetensors", "chunks.c"])
def test_a_format_3_policy_and_its_c_file_are_evaluated(name):
    if name.endswith(".c") and not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    result = bcnoise.evaluate(FIXTURES / "format3" / name, episodes=2, workers=1, repeat=True)
    assert result["clean"]["imitator"]["mean"] == approx(-82.18949, abs=1e-3)


@pytest.mark.parametrize(
    ("path", "fingerprint"),
    [
        ("format1/run/policy.safetensors", "68ec4484d8a59e2e"),
        ("format2/policy.safetensors", "2d9ff8de7c8aa40d"),
        ("format3/policy.safetensors", "a0126f14e2a8853c"),
        ("format3/chunks.safetensors", "393804c89d6ba5ca"),
    ],
)
def test_a_policy_keeps_its_fingerprint_and_its_actions_when_it_is_written_in_the_current_format(path, fingerprint):
    old = bcnoise.load_policy(FIXTURES / path, model="own_models:Line")
    old.save(Path("new.safetensors"))
    new = bcnoise.load_policy("new.safetensors", model="own_models:Line")
    assert (old.fingerprint, new.fingerprint, new.origin) == (fingerprint, fingerprint, old.origin)
    assert read_header(Path("new.safetensors"))["format"] == 5
    observation = (
        {"state": [0, 1, -2], "pixels": np.full((8, 8, 3), 240, np.uint8)} if old.spaces.images else [0, 1, -2]
    )
    assert new.episode()(observation) == old.episode()(observation)


def test_a_format_1_config_repeats_its_run_wherever_it_lies():
    shutil.copy("run/config.yaml", "copy.yaml")
    again = bcnoise.load_policy(bcnoise.train(config="copy.yaml")["path"])
    assert again.origin["recipe"]["values"]["optimizer"] == "adam"
    assert_allclose(again([[1, 0, 0], [0, 1, -2]]), [[-0.32894883], [-1.915781]], atol=1e-3)


def test_a_run_whose_expert_was_an_object_with_an_earlier_fingerprint_resumes_and_says_what_is_unchecked():
    given = {"env": "toy:Clock-v0", "expert": lambda observation: observation[:1]}
    first = bcnoise.train(out="objects", **given, **QUICK | {"steps": 5})
    config = yaml.safe_load(Path("objects/config.yaml").read_text())
    del config["stored"]
    Path("objects/config.yaml").write_text(yaml.safe_dump(config))
    for path in (Path("objects/config.yaml"), Path("objects/run.json")):
        path.write_text(path.read_text().replace(first["expert"]["fingerprint"], 16 * "a"))
    Path("objects/metrics.json").unlink()
    with pytest.raises(bcnoise.InputError, match="The expert has changed"):
        bcnoise.train(resume="objects", **given | {"expert": lambda observation: -observation[:1]})
    resumed = bcnoise.train(resume="objects", **given)
    assert resumed["clean"] == first["clean"] and "its expert is known only by its name" in " ".join(
        resumed["warnings"]
    )


def test_a_format_4_policy_acts_and_its_config_trains_it_again():
    folder = FIXTURES / "format4"
    assert bcnoise.load_policy(folder).fingerprint == "26a977249e8bd73b"
    act = bcnoise.load_policy(folder).episode(seed=0)
    assert [act([1, 0, 0])[0], act([0, 1, -2])[0]] == approx([-1.042258, 2.0], abs=1e-5)

    # Training rounds otherwise on another processor, so the config is held against its flags on this one.
    flags = {"env": "Pendulum-v1", "max_episode_steps": 10, "episodes": 3, "sigma": 0.2, "eval_episodes": 2}
    flags |= {"history": 2, "chunk": 2, "head": "flow", "hidden": 4, "steps": 40, "snapshots": 0, "workers": 1}
    runs = bcnoise.train(config=folder / "config.yaml"), bcnoise.train(**flags)
    again, by_flags = (bcnoise.load_policy(run["path"]).fingerprint for run in runs)
    assert again == by_flags


def test_an_earlier_study_of_an_object_does_not_resume_with_one_that_acts_otherwise():
    def given(gain):
        return {"env": "toy:Clock-v0", "expert": lambda observation: gain * observation[:1]}

    first = bcnoise.study(out="objects", sigmas=0, seeds=1, **given(1), **QUICK | {"steps": 5})
    config = yaml.safe_load(Path("objects/config.yaml").read_text())
    del config["stored"]
    Path("objects/config.yaml").write_text(yaml.safe_dump(config))
    assert bcnoise.study(resume="objects", **given(1))["expert_return"] == first["expert_return"]
    with pytest.raises(bcnoise.InputError, match="The expert has changed"):
        bcnoise.study(resume="objects", **given(-1))


def test_a_file_that_someone_wrote_is_not_taken_for_a_stored_one():
    common = "engine: gymnasium\nenv: Pendulum-v1\nenv_kwargs: {}\nmax_episode_steps: 5\nnoise: gaussian\nseed: 0\n"
    Path("own.yaml").write_text(f"{common}steps: 9\nworkers: 1")
    assert resolve(TrainSettings, {"config": "own.yaml"}).optimizer == "soap"
