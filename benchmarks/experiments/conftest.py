from tests.conftest import blank_figures, cli, in_empty_folder, reference

__all__ = ["blank_figures", "cli", "in_empty_folder", "reference"]
