"""`bcnoise data` imports recordings as a dataset, selects from datasets, exports one for Minari, or summarises one."""

import uuid
from pathlib import Path

from bcnoise.config.settings import DatasetExportSettings, DatasetInfoSettings, ImportSettings, SelectSettings
from bcnoise.core.errors import InputError, require
from bcnoise.core.files import check_unused, new_folder, working_in
from bcnoise.datasets.audit import audit
from bcnoise.datasets.audit.agreement import odd_episodes
from bcnoise.datasets.conversion import check_import, convert, note_frame_rate, what_was_taken, with_time_limit
from bcnoise.datasets.importers.formats import read_recordings
from bcnoise.datasets.joining import open_datasets
from bcnoise.datasets.selection import selected_positions
from bcnoise.datasets.staging import staged_dataset
from bcnoise.datasets.store import open_dataset
from bcnoise.datasets.summary import DatasetInfo, DatasetSummary, ImportSummary, summarise
from bcnoise.datasets.to_minari import write_minari
from bcnoise.evaluation.summaries import DatasetExport


def import_data(settings: ImportSettings) -> ImportSummary:
    """Read the recordings, convert them, store and audit their episodes, and say what was taken from where."""
    reader_settings = with_time_limit(settings)
    check_unused(settings.out)
    recordings = read_recordings(settings.source, reader_settings)
    conversion = convert(recordings, settings)
    with staged_dataset(settings.out, settings.source.resolve().stem, conversion.manifest) as dataset:
        dataset.extend(conversion.episodes)
        note_frame_rate(dataset, recordings)
        rounding = check_import(dataset, conversion.noise)
        findings = audit(dataset).findings
    taken = what_was_taken(recordings, conversion, rounding)
    return ImportSummary(**dict(summarise(dataset, findings)), taken=taken)


def select_data(settings: SelectSettings) -> DatasetSummary:
    """Copy the chosen episodes of some datasets into a new one."""
    source = open_datasets(settings.datasets)
    source.check_undamaged()
    positions = selected_positions(source, settings)
    manifest = source.manifest.model_copy(update={"id": uuid.uuid4().hex, "episodes": None, "selected": True})
    with staged_dataset(settings.out, f"{source.folder.resolve().name}-selected", manifest) as dataset:
        dataset.extend(source[at] for at in positions)
        findings = audit(dataset).findings
    return summarise(dataset, findings)


def export_data(settings: DatasetExportSettings) -> DatasetExport:
    """Write a dataset into a new folder, in Minari's format."""
    dataset = open_dataset(settings.dataset)
    if not dataset:
        raise InputError(f"{dataset.folder} holds no episodes.")
    require("minari", "minari")
    folder = new_folder(settings.out, "data", f"minari-{dataset.folder.resolve().name}")
    with working_in(folder):
        write_minari(dataset, folder)
    return DatasetExport(target=settings.format, episodes=len(dataset), path=str(folder))


def describe_data(settings: DatasetInfoSettings) -> DatasetInfo:
    """Summarise and audit a dataset, and rank its episodes. With --out, write the page that plots them."""
    dataset = open_dataset(settings.dataset)
    audited = audit(dataset)
    odd = odd_episodes(audited.view) if dataset.manifest.expert is None else []
    result = DatasetInfo(**dict(summarise(dataset, audited.findings)), least_agreeing=odd, report=None)
    return result if settings.out is None else _with_its_page(result, settings.out)


def _with_its_page(result: DatasetInfo, out: Path) -> DatasetInfo:
    from bcnoise.reporting.dataset_report import write_dataset_report  # which takes a second to import

    folder = new_folder(out, "checkpoints", "info")
    with working_in(folder):
        return result.replace(report=str(write_dataset_report(folder, result)))
