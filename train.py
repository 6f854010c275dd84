"""Clone an expert: the same as `bcnoise train`."""

import sys

from bcnoise.cli import run_program

if __name__ == "__main__":
    run_program(["train", *sys.argv[1:]])
