"""Stored files and reports record the versions of bcnoise and of the libraries that can change a result."""

from functools import cache
from importlib import metadata

_RECORDED = ("bcnoise", "numpy", "scipy", "torch", "lightning", "gymnasium", "box2d", "mujoco", "envpool")


@cache
def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def library_versions() -> dict[str, str]:
    return {package: version for package in _RECORDED if (version := installed_version(package))}
