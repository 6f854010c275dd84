"""Clone an expert: the same as `bcnoise train`."""

import sys

from bcnoise.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
