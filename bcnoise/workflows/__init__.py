"""What each command does, end to end. A command's modules are imported only when it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from bcnoise import settings
from bcnoise.configuration import resolve
from bcnoise.errors import explaining_out_of_memory
from bcnoise.files import Json, check_unused, check_writable
from bcnoise.notices import collecting_warnings


@dataclass(frozen=True)
class Command:
    summary: str
    model: type[settings.Settings]
    workflow: str
    home: str = "checkpoints"  # of its numbered folders

    def run(self, flags: Mapping[str, Any]) -> Json:
        chosen = resolve(self.model, flags)
        check_unused(getattr(chosen, "out", None))
        if isinstance(chosen, settings.Output) and not getattr(chosen, "resume", None):
            check_writable(chosen.out or Path(self.home))
        workflow: Callable[[Any], Json] = resolve_name(f"{__name__}.{self.workflow}")
        from bcnoise.envs import keeping_one_instance

        with collecting_warnings() as warnings, explaining_out_of_memory(), keeping_one_instance():
            result = workflow(chosen)
        return result | {"warnings": list(dict.fromkeys([*result.get("warnings", []), *warnings]))}


COMMANDS = {
    "train": Command("Collect demonstrations, fit an imitator and evaluate it.", settings.TrainSettings, "train:train"),
    "eval": Command(
        "Evaluate a run, or compare several. Settings that you do not give are the run's.",
        settings.EvalSettings,
        "evaluate:evaluate",
    ),
    "collect": Command(
        "Write a dataset of the expert's episodes.", settings.CollectSettings, "collect:collect", "data"
    ),
    "sweep": Command("Measure the expert's return against the noise.", settings.SweepSettings, "sweep:sweep"),
    "study": Command(
        "Train a grid of methods, noise levels, dataset sizes and seeds.", settings.StudySettings, "study:study"
    ),
    "expert train": Command(
        "Train an expert with rl-zoo3's tuned settings.", settings.ExpertSettings, "expert:train_expert"
    ),
    "data import": Command("Turn recordings into a dataset.", settings.ImportSettings, "data:import_data", "data"),
    "data export": Command("Write a dataset for Minari.", settings.DatasetExportSettings, "data:export_data", "data"),
    "data info": Command("Summarise a dataset.", settings.DatasetInfoSettings, "data:describe_data"),
    "export": Command("Write an imitator for ONNX or Stable-Baselines3.", settings.ExportSettings, "export:export"),
    "theory": Command("Draw the paper's worked examples.", settings.TheorySettings, "theory:theory"),
}
