"""The audit's share of an import's time, and its peak memory, on a LeRobot v2 folder and on ten times as much.

python -m benchmarks.audit FOLDER
"""

import argparse
import json
import shutil
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import bcnoise
from bcnoise.core.progress import hidden_progress
from bcnoise.datasets.audit import audit
from bcnoise.datasets.importers.lerobot_metadata import INFO, Metadata
from bcnoise.workflows import COMMANDS
from benchmarks.measuring import interleaved, ratio, seconds

_SHIFT = 0.01  # of each further copy's numbers, so that the audit keeps it


def write_copies(source: Path, folder: Path, copies: int) -> None:
    meta = Metadata(source)
    (folder / "meta").mkdir(parents=True)
    shutil.copy(source / "meta/tasks.jsonl", folder / "meta")
    listed: list[str] = []
    for copy in range(copies):
        for episode, length in meta.lengths.items():
            columns = pq.read_table(meta.data_file(episode)).to_pydict()
            for name in ("observation.state", "action"):
                columns[name] = list(np.array(columns[name], np.float32) + copy * _SHIFT)
            columns["episode_index"] = [len(listed)] * length
            pq.write_table(pa.table(columns), folder / f"{len(listed)}.parquet")
            listed.append(json.dumps({"episode_index": len(listed), "length": length}))
    (folder / "meta/episodes.jsonl").write_text("\n".join(listed))
    info = json.loads((source / INFO).read_text())
    (folder / INFO).write_text(json.dumps(info | {"data_path": "{episode_index}.parquet", "total_episodes": None}))


def measure(source: Path, copies: int, scratch: Path) -> None:
    write_copies(source, scratch / "source", copies)
    out = scratch / "out"

    def import_seconds() -> float:
        shutil.rmtree(out, ignore_errors=True)
        return seconds(lambda: COMMANDS["data import"].run({"source": scratch / "source", "out": out}))

    def audit_seconds() -> float:
        return seconds(lambda: audit(bcnoise.load_dataset(out)))

    medians = interleaved(f"{copies} times the recordings", "s", {"import": import_seconds, "audit": audit_seconds})
    ratio(medians, "audit", "import")
    tracemalloc.start()
    view = audit(bcnoise.load_dataset(out)).view
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"  {view.steps:,} steps kept, with a peak of {peak / 2**20:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10, 30])
    options = parser.parse_args()
    for copies in options.copies:
        with tempfile.TemporaryDirectory() as scratch, hidden_progress():
            measure(options.folder, copies, Path(scratch))


if __name__ == "__main__":
    main()
