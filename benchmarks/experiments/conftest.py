from tests.conftest import blank_figures, cli, imported, in_empty_folder, pendulum_run, recorded, reference

__all__ = ["blank_figures", "cli", "imported", "in_empty_folder", "pendulum_run", "recorded", "reference"]
