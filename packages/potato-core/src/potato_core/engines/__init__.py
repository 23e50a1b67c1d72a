"""Where tasks run: in local processes, or on a Ray cluster."""

from potato_core.engines.engine import Engine, batches_of
from potato_core.engines.start import EngineName, start_engine

__all__ = ["Engine", "EngineName", "batches_of", "start_engine"]
