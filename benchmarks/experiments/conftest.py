from tests.conftest import blank_figures, cli, imported, in_empty_folder, recorded, reference

__all__ = ["blank_figures", "cli", "imported", "in_empty_folder", "recorded", "reference"]
