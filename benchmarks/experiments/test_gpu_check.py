"""The check for a GPU works, as far as a CPU can show."""

from invocations import python
from stored_files import ROOT


def test_the_gpu_check_runs_on_the_cpu_without_the_heavy_dependencies():
    heavy = {"gymnasium", "stable_baselines3", "tensorboard", "loky", "huggingface_hub"}
    script = "import sys; from benchmarks.gpu_check import main; status = main('cpu', '400'); "
    outcome = python("-c", script + f"sys.exit(status or sorted({heavy} & set(sys.modules)) or 0)", cwd=ROOT)
    assert outcome.text.count(" ok") == 15 and outcome.text.count("updates/s") == 3
