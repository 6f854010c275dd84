"""A workflow is what one command does, end to end. A command's modules are imported only when it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from bcnoise.config import settings
from bcnoise.config.merging import resolve
from bcnoise.core.errors import explaining_out_of_memory
from bcnoise.core.files import check_unused, check_writable
from bcnoise.core.importing import without_garbage_collection
from bcnoise.core.notices import collecting_warnings
from bcnoise.core.records import Result


@dataclass(frozen=True)
class Command:
    """A command ties its settings to the workflow that carries it out."""

    summary: str
    model: type[settings.Settings]
    workflow: str
    home: str = "checkpoints"  # of its numbered folders

    def run(self, flags: Mapping[str, Any], own_process: bool = False, **objects: Any) -> Result:
        """Resolve the flags and run the workflow. `objects` are its arguments that no flag can give."""
        from bcnoise.sim.instances import keeping_one_instance

        with collecting_warnings() as warnings:
            chosen = resolve(self.model, flags)
            check_unused(getattr(chosen, "out", None))
            if isinstance(chosen, settings.Output) and not getattr(chosen, "resume", None):
                check_writable(chosen.out or Path(self.home))
            with without_garbage_collection(keep_frozen=own_process):
                workflow: Callable[..., Result] = resolve_name(f"{__name__}.{self.workflow}")
            with explaining_out_of_memory(), keeping_one_instance():
                result = workflow(chosen, **objects)
        return result.replace(warnings=list(dict.fromkeys([*result.warnings, *warnings])))


COMMANDS = {
    "train": Command("Collect demonstrations, fit an imitator and evaluate it.", settings.TrainSettings, "train:train"),
    "eval": Command(
        "Evaluate a run or any other policy, or compare several. Settings that you do not give are the run's.",
        settings.EvalSettings,
        "evaluate:evaluate",
    ),
    "runs": Command("List runs, with their data, recipe and verdict.", settings.RunsSettings, "runs:list_runs"),
    "collect": Command(
        "Write a dataset of the expert's episodes.", settings.CollectSettings, "collect:collect", "data"
    ),
    "sweep": Command("Measure the expert's return against the noise.", settings.SweepSettings, "sweep:sweep"),
    "study": Command(
        "Train a grid of methods, noise levels, dataset sizes and seeds.", settings.StudySettings, "study:study"
    ),
    "trials": Command(
        "Judge policies from a sheet of trials that were run elsewhere.", settings.TrialsSettings, "trials:trials"
    ),
    "expert train": Command(
        "Train an expert with rl-zoo3's tuned settings.", settings.ExpertSettings, "expert:train_expert"
    ),
    "data import": Command("Turn recordings into a dataset.", settings.ImportSettings, "data:import_data", "data"),
    "data select": Command(
        "Make a dataset from chosen episodes of others.", settings.SelectSettings, "data:select_data", "data"
    ),
    "data export": Command("Write a dataset for Minari.", settings.DatasetExportSettings, "data:export_data", "data"),
    "data info": Command(
        "Summarise and audit a dataset, and rank its episodes.", settings.DatasetInfoSettings, "data:describe_data"
    ),
    "export": Command("Write an imitator for ONNX, SB3, C or LeRobot.", settings.ExportSettings, "export:export"),
    "theory": Command("Draw the paper's worked examples.", settings.TheorySettings, "theory:theory"),
}
