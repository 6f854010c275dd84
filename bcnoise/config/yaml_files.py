"""Settings are read from YAML files, and stored as one."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from bcnoise import migrations
from bcnoise.config.settings import Settings
from bcnoise.core.errors import reading
from bcnoise.core.files import MAX_CONFIG_BYTES, Json, check_file_size, write_file
from bcnoise.core.formats import CONFIG_FILE
from bcnoise.core.objects import is_label

CONFIG = "config.yaml"
STORED = "stored"  # the key by which a file says that a command wrote it


class _Loader(yaml.SafeLoader):
    """This loader refuses a repeated key, which would silently win, and aliases, which can expand without limit."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise ValueError("aliases (*name) are not supported: write the value out")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if _key(key.value) in seen:
                raise ValueError(f"{key.value} is set again on line {key.start_mark.line + 1}")
            seen.add(_key(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def _key(text: object) -> str:
    return re.sub(r"[- ]", "_", str(text).strip("- ").lower())


def read_config(path: Path) -> Json:
    """Give a file's values. Those of a stored command are in the current format, and have the key `stored`."""
    with reading(path, "a YAML file of settings"):
        check_file_size(path, MAX_CONFIG_BYTES)
        values = yaml.load(path.read_bytes(), _Loader) or {}
        if not isinstance(values, dict):
            raise ValueError("it should have one `name: value` on each line")
        values = migrations.config({_key(key): value for key, value in values.items()})
        if STORED in values:
            CONFIG_FILE.check(path, values[STORED]["format"])
        return values


def stored_settings(settings: Settings) -> Json:
    return settings.model_dump(mode="json", exclude={"out", "resume", "scheduler"})


def python_objects(values: Json) -> list[str]:
    """Name the settings that were given as Python objects, which a stored command cannot rebuild."""
    return [name for name, value in values.items() if any(map(is_label, value if isinstance(value, list) else [value]))]


def cannot_rebuild(names: Sequence[str]) -> str:
    """Return the note that tells a user to give these Python objects again."""
    return (
        f"These were given as Python objects, and cannot be rebuilt from the stored files: {', '.join(names)}. "
        "To evaluate, resume or repeat this, give them again in Python."
    )


def write_config(folder: Path, settings: Settings, fingerprints: Json | None = None) -> None:
    """Write every setting. `fingerprints` tell what a path led to, since something else may come to lie there."""
    values = stored_settings(settings)
    objects = python_objects(values)
    remark = f"# {cannot_rebuild(objects)}\n" if objects else ""
    values[STORED] = {"format": CONFIG_FILE.newest, **(fingerprints or {})}
    write_file(folder / CONFIG, remark + yaml.safe_dump(values, allow_unicode=True, default_flow_style=None))
