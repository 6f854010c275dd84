"""`bcnoise data` imports recordings as a dataset, exports a dataset for Minari, or summarises one."""

from bcnoise.config.settings import DatasetExportSettings, DatasetInfoSettings, ImportSettings
from bcnoise.core.errors import InputError, require
from bcnoise.core.files import check_unused, new_folder, working_in
from bcnoise.datasets.conversion import audit_import, convert, what_was_taken, with_time_limit
from bcnoise.datasets.importers.formats import read_recordings
from bcnoise.datasets.staging import staged_dataset
from bcnoise.datasets.store import open_dataset
from bcnoise.datasets.summary import DatasetSummary, ImportSummary, summarise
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
        rounding = audit_import(dataset, conversion.noise)
    taken = what_was_taken(recordings, conversion, rounding)
    return ImportSummary(**dict(summarise(dataset)), taken=taken)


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


def describe_data(settings: DatasetInfoSettings) -> DatasetSummary:
    return summarise(open_dataset(settings.dataset))
