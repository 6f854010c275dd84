"""A run's folder has fixed paths, and a record of its dataset and its learning curves."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bcnoise import migrations
from bcnoise.config.yaml_files import CONFIG, read_config
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import Json, read_json, write_json
from bcnoise.core.formats import RUN_RECORD
from bcnoise.core.records import ExpertRecord, Record

POLICY = "policy.safetensors"
METRICS = "metrics.json"


class CurvePoint(Record):
    """A point of the learning curves holds what was measured at one update."""

    update: int
    values: dict[str, float]  # by their tags in TensorBoard


class RunRecord(Record):
    """A run's record is what its run.json holds."""

    format: int = RUN_RECORD.newest
    dataset: str | None = None  # its path from the run's folder
    further_datasets: list[str] = []  # likewise, where it trains on several
    dataset_id: str | None = None
    start: str | None = None  # the fingerprint of the policy of --init
    expert: ExpertRecord | None = None
    versions: dict[str, str] = {}
    used_starts: Json | None = None
    held_out: list[int] | None = None  # for each round, the validation episodes, if they do not follow the usual rule
    history: list[CurvePoint] = []
    course: Json | None = None  # of a run with a target


@dataclass(frozen=True)
class Run:
    """A run is the folder that `train` writes."""

    folder: Path

    @property
    def policy(self) -> Path:
        return self.folder / POLICY

    def kept(self, which: str) -> Path:
        """Return the path of the policy from the last or the best checkpoint."""
        return self.folder / f"{which}.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "last.ckpt"

    @property
    def rounds(self) -> Path:
        """Return the folder in which a run with a target keeps each round's checkpoint, until it has finished."""
        return self.folder / "rounds"

    def checkpoint_of(self, round_: int) -> Path:
        return self.rounds / f"round-{round_:04}.ckpt"

    @property
    def latest_checkpoint(self) -> Path | None:
        return self.checkpoint if self.checkpoint.exists() else max(self.rounds.glob("round-*.ckpt"), default=None)

    @property
    def record(self) -> Path:
        return self.folder / "run.json"

    @property
    def snapshots(self) -> Path:
        return self.folder / "snapshots"

    def snapshot(self, update: int) -> Path:
        return self.snapshots / f"step-{update:07}.safetensors"

    def read_record(self) -> RunRecord:
        """Give the record, which is empty until the run has a dataset."""
        if not self.record.exists():
            return RunRecord()
        with reading(self.record, RUN_RECORD.what):
            stored = read_json(self.record, RUN_RECORD)
            return RunRecord.model_validate(migrations.run_record(stored, lambda: read_config(self.folder / CONFIG)))

    def update_record(self, **changes: Any) -> None:
        write_json(self.record, self.read_record().replace(**changes).to_json())

    def history(self) -> list[Json]:
        return [point.to_json() for point in self.read_record().history]


def policy_file(run_or_file: Path) -> Path:
    """Return the path of a finished run's policy. A file stands for itself."""
    if not run_or_file.is_dir():
        return run_or_file
    run = Run(run_or_file)
    if run.policy.exists():
        return run.policy
    if run.snapshots.exists():
        raise InputError(f"{run.folder} is unfinished. Finish it with: bcnoise train --resume {run.folder}")
    raise InputError(f"{run.folder} is not a run: it has no {POLICY}.")
