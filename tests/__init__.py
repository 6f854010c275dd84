"""The tests, in a folder for each part of the package.

The modules that they share are imported by their bare names, as stored runs and commands name them: `toy:Clock-v0`.
With this folder on the path, `datasets` and `config` would be importable too, so the path gets a folder of links.
"""

import os
import sys
import tempfile
from pathlib import Path

_links = tempfile.TemporaryDirectory(prefix="bcnoise-tests-")
for _module in Path(__file__).parent.glob("*.py"):
    if not _module.name.startswith(("test_", "conftest", "__")):
        Path(_links.name, _module.name).symlink_to(_module)
sys.path.insert(0, _links.name)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_links.name, os.environ.get("PYTHONPATH")]))
