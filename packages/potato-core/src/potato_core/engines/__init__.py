"""Where tasks run."""

from potato_core.engines.choosing import EngineName, start_engine
from potato_core.engines.engine import Engine, batches_of

__all__ = ["Engine", "EngineName", "batches_of", "start_engine"]
