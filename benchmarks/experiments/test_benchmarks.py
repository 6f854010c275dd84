"""The benchmarks use the package's internals, so they break unseen unless something runs them."""

import importlib

import pytest
from invocations import python
from programs import needs
from stored_files import ROOT

SCRIPTS = [path.stem for path in sorted(ROOT.glob("benchmarks/*.py")) if "__main__" in path.read_text("utf-8")]


@pytest.mark.parametrize("script", SCRIPTS)
def test_each_benchmark_finds_what_it_imports(script):
    assert callable(importlib.import_module(f"benchmarks.{script}").main)


@needs("arm-none-eabi-gcc")
def test_the_benchmark_of_c_prints_its_ratios_and_sizes():
    printed = python("-m", "benchmarks.c_export", cwd=ROOT).text
    assert printed.count("ONNX Runtime / C") == 2 and "policy.o" in printed
