"""These tests run the real LeRobot, in the environment that `make test-lerobot` makes."""

import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def lerobot(monkeypatch, tmp_path):
    """Give the folder of LeRobot's programs, which find the simulated arm and nothing of bcnoise."""
    if not os.environ.get("BCNOISE_LEROBOT_DIR"):
        pytest.skip("`make test-lerobot` runs these")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.delenv("DISPLAY", raising=False)
    return Path(os.environ["BCNOISE_LEROBOT_DIR"], "bin")
