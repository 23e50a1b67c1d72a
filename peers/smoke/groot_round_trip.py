"""Load decord's own FFmpeg, and pass a table through parquet."""

import sys
from pathlib import Path

import decord
import pandas as pd

assert decord.nd.array([1.0]).asnumpy().tolist() == [1.0]
path = Path(sys.argv[1], "table.parquet")
pd.DataFrame({"action": [[1.0, 2.0]]}).to_parquet(path)
assert pd.read_parquet(path)["action"][0].tolist() == [1.0, 2.0]
