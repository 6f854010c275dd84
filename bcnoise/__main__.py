import sys

from bcnoise.cli import main

sys.exit(main())
