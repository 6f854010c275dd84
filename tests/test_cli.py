"""What every command does with bad input, with its streams, and with a disk that fails."""

import os
import resource
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from invocations import QUICK, process
from stored_files import FIXTURES, ROOT, contents

import bcnoise
from bcnoise.config.recipes import RECIPES
from bcnoise.config.settings import TrainSettings
from bcnoise.config.validation import flag
from bcnoise.core.files import new_folder
from bcnoise.imitator.heads import HEADS
from bcnoise.sim.engines import ENGINES
from bcnoise.training.methods import METHODS

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train --env Pendulom-v1", "Did you mean Pendulum-v1"),
        ("train --env CartPole-v1", "discrete"),
        ("train --env nowhere:Thing-v0", "Cannot import nowhere"),
        ("train --env Pendulum-v1 --sigma -0.1", "--sigma cannot be -0.1"),
        ("train --env Pendulum-v1 --sigma nan", "finite"),
        ("train --env Pendulum-v1 --episodes many", "--episodes cannot be many"),
        ("train --env Pendulum-v1 --hidden 0", "--hidden"),
        ("train --env Pendulum-v1 --return-range 0 -1e4", "LOW below HIGH"),
        ("train --env Pendulum-v1 --gamma 1", "--gamma"),
        ("train --env Pendulum-v1 --sigam 1", "--sigam"),
        ("train --env Pendulum-v1 --env-kwargs gravity=3", "gravity"),
        ("train --env Pendulum-v1 --method dart --episodes 3", "at least 8 episodes"),
        ("train --env Pendulum-v1 --expert toy:two_values", "wrong shape"),
        ("train --env Pendulum-v1 --expert toy:not_a_number", "NaN"),
        ("train --env Pendulum-v1 --expert toy:nobody", "does not exist"),
        ("train --env Pendulum-v1 --expert lost.zip", "does not exist"),
        ("train --env MountainCarContinuous-v0", "hf:OWNER/REPO"),
        ("train", "--env"),
        ("train --data lost", "does not exist"),
        ("train --resume lost", "does not exist"),
        ("collect --env toy:Clock-v0 --expert toy:one --engine envpool", "EnvPool has no"),
        ("eval", "runs is required"),
        ("eval .", "not a run"),
        ("sweep --env Pendulum-v1 --sigmas 0,1", "--sigmas"),
        ("study --env Pendulum-v1 --methods gail", "--methods"),
        ("expert train --env CartPole-v1", "discrete"),
        ("data info .", "not a bcnoise dataset"),
        ("data import .", "no recordings"),
        ("export lost.safetensors", "does not exist"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing_behind(cli, line, cause):
    outcome = cli(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err and "Traceback" not in outcome.err
    assert not list(Path().iterdir())


def test_an_episode_that_never_ends_is_stopped_and_leaves_nothing_behind(cli, monkeypatch):
    monkeypatch.setattr("bcnoise.sim.loop.MAX_STEPS_WITHOUT_LIMIT", 1000)
    outcome = cli("collect --env toy:Endless-v0 --expert toy:one --workers 1")
    assert (outcome.status, outcome.out) == (2, "")
    assert "after 1,000 steps. Set --max-episode-steps" in outcome.err and "Traceback" not in outcome.err
    assert not list(Path().iterdir())


def test_a_network_of_the_wrong_shape_is_refused(cli):
    outcome = cli("train --env BipedalWalker-v3 --expert", FIXTURES / "format1/run")
    assert outcome.status == 2 and "3 observations and 1 actions, not 24 and 4" in outcome.err


def test_nothing_is_overwritten_and_paths_may_have_spaces_and_accents(cli):
    line, out = "collect --env Pendulum-v1 --episodes 2 --workers 1 --out", "mes données/été 1"
    assert out in cli(line, out).text
    before = contents(out)
    assert cli(line, out).status == 2
    run = bcnoise.train(data=out, out="mes données/élève 1", snapshots=0, **QUICK | {"episodes": 2, "steps": 1})["path"]
    assert "élève-1" in cli("export", run).text
    assert contents(out) == before


@pytest.mark.parametrize(
    ("module", "extra", "line"),
    [
        ("mujoco", "mujoco", "collect --env Hopper-v5"),
        ("envpool", "envpool", "collect --env Pendulum-v1 --engine envpool"),
        ("minari", "minari", f"data export {FIXTURES}/format1/dataset"),
        ("onnx", "onnx", f"export {FIXTURES}/format1/run"),
        ("distributed", "dask", "sweep --env Pendulum-v1 --scheduler 127.0.0.1:1"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(cli, monkeypatch, module, extra, line):
    monkeypatch.setitem(sys.modules, module, None)
    outcome = cli(line)
    assert outcome.status == 2 and f'[{extra}]"' in outcome.err and "pip install" in outcome.err
    assert not list(Path().iterdir())


def test_only_the_result_goes_to_standard_output():
    outcome = process("collect --env toy:Faulty-v0 --env-kwargs fault=print --expert toy:one --episodes 2 --json")
    assert outcome.json["episodes"] == 2 and "chatter" in outcome.err


def test_a_repeated_flag_takes_its_last_value_and_says_so(cli):
    line = "study --env toy:Clock-v0 --expert toy:follow --sigmas 0 --seeds 1 --steps 1 --workers 1 --json"
    result = cli(f"{line} --hidden 8 --hidden 4").json
    assert result["arms"][0]["policy"]["parameters"] == 17
    assert any("--hidden" in text and "--vary" in text for text in result["warnings"])


def test_the_version_is_that_of_the_project_the_plugin_and_the_changelog():
    projects = [ROOT / "pyproject.toml", *ROOT.glob("plugins/*/pyproject.toml")]
    (version,) = {tomllib.loads(path.read_text("utf-8"))["project"]["version"] for path in projects}
    assert process("--version").text == f"bcnoise {version}"
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")


def test_the_short_help_fits_a_screen_and_the_long_one_has_every_flag_with_its_real_default():
    narrow = {"env": os.environ | {"COLUMNS": "80"}}
    short = process("train --help", **narrow).out
    assert len(short.splitlines()) <= 24 and "--help-all" in short and "--batch-size" not in short
    whole = process("train --help-all", **narrow).text
    assert all(f"{flag(name)} " in whole for name in TrainSettings.model_fields)
    assert "4000 for expert, pictures" in whole and "15000 for recordings" in whole
    assert all(name in whole for name in (*METHODS, *HEADS, *ENGINES, *RECIPES))


@pytest.mark.parametrize("option", ["--method", "--head", "--engine"])
def test_a_name_that_no_table_has_is_refused_with_the_choices(cli, option):
    outcome = cli(f"train --env Pendulum-v1 {option} other")
    assert outcome.status == 2 and f"{option} cannot be other: it should be one of '" in outcome.err


def test_a_write_that_fails_gives_its_cause_and_leaves_nothing_half_written(cli):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    outcome = process("collect --env Pendulum-v1 --episodes 9 --workers 1 --out kept", preexec_fn=small_disk)
    assert outcome.status == 1 and "File too large" in outcome.err and "kept/shard-00000" in outcome.err
    assert {path.name for path in Path("kept").iterdir()} == {"config.yaml", "manifest.json"}
    assert cli("collect --resume kept --json").json["episodes"] == 9


def test_commands_started_together_get_different_folders():
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(lambda _: new_folder(None, "checkpoints", "run"), range(40)))) == 40


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_help_results_and_errors_are_utf8_where_the_terminals_encoding_has_no_greek(encoding):
    western = {"env": os.environ | {"PYTHONIOENCODING": encoding}, "encoding": "utf-8"}
    assert "discount factor of ε" in process("train --help-all", **western).text
    assert "σ = 0" in process("collect --env Pendulum-v1 --episodes 1 --workers 1", **western).text
    refused = process("data import σ.csv", **western)
    assert refused.status == 2 and "σ.csv does not exist" in refused.err


@pytest.mark.parametrize("flags", ["--json", "", "--help"])
def test_a_closed_pipe_gives_no_traceback(flags):
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "bcnoise", *f"collect --env Pendulum-v1 --episodes 1 --workers 1 {flags}".split()]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert "BrokenPipe" not in done.stderr and "Traceback" not in done.stderr
    assert flags == "--help" or len(bcnoise.load_dataset(*Path("data").iterdir())) == 1


def test_a_simulators_printf_stays_out_of_the_json():
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    outcome = process("collect --env rigs:Chatty-v0 --expert rigs:halve --episodes 2 --workers 1 --json", env=buffered)
    assert outcome.json["episodes"] == 2 and "ready" in outcome.err


@pytest.mark.parametrize("flags", ["--out checkpoints/here", ""])
def test_eval_finds_that_it_cannot_write_before_any_episode(cli, pendulum_run, monkeypatch, flags):
    Path("checkpoints").touch()
    monkeypatch.setattr("gymnasium.make", None)
    outcome = cli(f"eval {flags}", pendulum_run)
    assert outcome.status == 2 and "Cannot write in checkpoints" in outcome.err
