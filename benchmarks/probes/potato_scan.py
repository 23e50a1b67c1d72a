"""Every episode's actions through Potato, which verifies checksums by default. Argument: dataset."""

import sys

from outcome import print_timed

import potato_core as potato

print_timed(lambda: potato.open(sys.argv[1]).column("action"))
