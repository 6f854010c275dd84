"""Evaluate or compare runs: the same as `bcnoise eval`, or as `bcnoise sweep` with --sweep."""

import sys

from bcnoise.cli import run_program

if __name__ == "__main__":
    command = "sweep" if "--sweep" in sys.argv else "eval"
    run_program([command, *(word for word in sys.argv[1:] if word != "--sweep")])
