"""One episode's actions through Potato. Arguments: dataset, episode."""

import sys

import numpy as np
from outcome import print_values

import potato_core as potato

print_values([np.asarray(potato.open(sys.argv[1])[int(sys.argv[2])].signals["action"])])
