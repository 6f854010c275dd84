"""Tests that need a program skip without it, except in CI, where they fail."""

import os
import shutil

import pytest


def is_expected(program):
    return bool(shutil.which(program) or os.environ.get("CI"))


def needs(program):
    return pytest.mark.skipif(not is_expected(program), reason=f"there is no {program}")
