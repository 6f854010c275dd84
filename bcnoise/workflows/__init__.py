"""What each command does, end to end. A command's modules are imported only when it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from bcnoise import settings
from bcnoise.configuration import resolve
from bcnoise.files import Json, check_unused


@dataclass(frozen=True)
class Command:
    summary: str
    model: type[settings.Settings]
    workflow: str

    def run(self, flags: Mapping[str, Any]) -> Json:
        chosen = resolve(self.model, flags)
        check_unused(getattr(chosen, "out", None))
        workflow: Callable[[Any], Json] = resolve_name(f"{__name__}.{self.workflow}")
        return workflow(chosen)


COMMANDS = {
    "train": Command("Collect demonstrations, fit an imitator and evaluate it.", settings.TrainSettings, "train:train"),
    "eval": Command(
        "Evaluate a run, or compare several. Settings that you do not give are the run's.",
        settings.EvalSettings,
        "evaluate:evaluate",
    ),
    "collect": Command("Write a dataset of the expert's episodes.", settings.CollectSettings, "collect:collect"),
    "sweep": Command("Measure the expert's return against the noise.", settings.SweepSettings, "sweep:sweep"),
    "study": Command(
        "Train a grid of methods, noise levels, dataset sizes and seeds.", settings.StudySettings, "study:study"
    ),
    "expert train": Command(
        "Train an expert with rl-zoo3's tuned settings.", settings.ExpertSettings, "expert:train_expert"
    ),
    "data import": Command("Turn recordings into a dataset.", settings.ImportSettings, "data:import_data"),
    "data export": Command("Write a dataset for Minari.", settings.DatasetExportSettings, "data:export_data"),
    "data info": Command("Summarise a dataset.", settings.DatasetInfoSettings, "data:describe_data"),
    "export": Command("Write an imitator for ONNX or Stable-Baselines3.", settings.ExportSettings, "export:export"),
    "theory": Command("Draw the paper's worked examples.", settings.TheorySettings, "theory:theory"),
}
