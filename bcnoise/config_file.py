"""Settings as a YAML file."""

import re
from pathlib import Path
from typing import Any

import yaml

from bcnoise.errors import reading
from bcnoise.files import MAX_CONFIG_BYTES, Json, check_file_size, write_file
from bcnoise.settings import Settings

CONFIG = "config.yaml"


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which would silently win, and aliases, which can expand without limit."""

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
    with reading(path, "a YAML file of settings"):
        check_file_size(path, MAX_CONFIG_BYTES)
        values = yaml.load(path.read_bytes(), _Loader) or {}
        if not isinstance(values, dict):
            raise ValueError("it should have one `name: value` on each line")
        return {_key(key): value for key, value in values.items()}


def stored_settings(settings: Settings) -> Json:
    return settings.model_dump(mode="json", exclude={"out", "resume", "scheduler"})


def write_config(folder: Path, settings: Settings) -> None:
    values = dict(sorted(stored_settings(settings).items()))
    write_file(folder / CONFIG, yaml.safe_dump(values, allow_unicode=True, default_flow_style=None))
