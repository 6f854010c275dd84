import contextlib
import gc
import io
import os
from pathlib import Path

import pytest
from arms import write_lerobot
from filelock import FileLock
from hypothesis import settings
from invocations import QUICK, Outcome, words_of
from PIL import Image

import bcnoise
from bcnoise.cli import main

_SUPPORT = Path(__file__).parent / "support"  # which subprocesses and workers must find too
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_SUPPORT), os.environ.get("PYTHONPATH")]))
os.environ["HF_HUB_OFFLINE"] = "1"  # no test reaches the real hub
os.environ["COLUMNS"] = "200"
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Otherwise each full garbage collection would walk through torch and every other module again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def without_waiting(monkeypatch):
    """A test that needs worker processes asks for them, and none can see whether a file would survive a power cut."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


@pytest.fixture
def blank_figures(monkeypatch):
    """Rendering is most of a short command's time, so tests of other things leave it out."""
    picture = io.BytesIO()
    Image.new("RGB", (1, 1)).save(picture, "png")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, file, **_: file.write(picture.getvalue()))
    monkeypatch.setattr("bcnoise.reporting.charts._thin_out", lambda axis: False)
    monkeypatch.setattr("bcnoise.reporting.page.write_pdfs", lambda folder, figures: None)


@pytest.fixture
def cli(capsys):
    """Run a command in this process. The first argument is split at spaces, and the others are not."""

    def run(line, *more):
        capsys.readouterr()
        return Outcome(main(words_of(line, more)), *capsys.readouterr())

    return run


@pytest.fixture
def imported(cli):
    def run(*words):
        result = cli("data import --json", *words).json
        return bcnoise.load_dataset(result["path"]), result

    return run


@pytest.fixture(scope="session")
def reference():
    if not os.environ.get("BCNOISE_REFERENCE_DIR"):
        pytest.skip("BCNOISE_REFERENCE_DIR is not set")
    return Path(os.environ["BCNOISE_REFERENCE_DIR"])


@pytest.fixture(scope="session")
def pendulum_run(tmp_path_factory, worker_id):
    """A short run that tests read and never change. The first of pytest's workers to need it trains it for all."""
    own = tmp_path_factory.getbasetemp()
    home = (own if worker_id == "master" else own.parent) / "pendulum"
    home.mkdir(exist_ok=True)
    with FileLock(home / "lock"), contextlib.chdir(home):
        if not any(home.glob("checkpoints/*/metrics.json")):
            options = QUICK | {"steps": 1500, "episodes": 40, "eval_episodes": 30, "lr": 0.01}
            bcnoise.train(env="Pendulum-v1", sigma=0.3, success_return=-400, snapshots=3, **options)
        return next(home.glob("checkpoints/*/metrics.json")).parent


@pytest.fixture
def recorded(imported):
    """Import episodes of `arms` as a LeRobot folder, and give the dataset and the import's result."""

    def run(episodes, out="d", **names):
        return imported(write_lerobot(f"{out}-source", episodes, **names), "--out", out)

    return run
