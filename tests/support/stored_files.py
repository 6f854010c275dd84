"""Where the checkout and its fixtures are, and what files hold."""

import os
from pathlib import Path

FIXTURES = Path(__file__).resolve().parent.parent
ROOT = FIXTURES.parent


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


class Planted:
    """Unpickling this makes a file, which shows that code was run."""

    def __reduce__(self):
        return os.system, ("touch planted",)
