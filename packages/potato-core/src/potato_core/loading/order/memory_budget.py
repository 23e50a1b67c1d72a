"""How a loader's memory is shared out. The order of samples depends on this, so it never looks at the machine."""

from typing import NamedTuple

from potato_core.loading.options import LoaderOptions
from potato_core.loading.plan.spec import LoaderSpec
from potato_core.model.errors import OptionError

DEFAULT_MEMORY = 2 << 30
# The batch that the caller has, and the one being made.
_FEWEST_BATCHES = 2
_BATCHES_BY_DEFAULT = 4
# Left for reads under way, and for what the allocator keeps.
_SPARE_SHARE = 16
_LIGHT_ROUND_BYTES, _MOST_LIGHT_BATCHES = 8 << 20, 64
_LIGHT_ROUND_SHARE = 12
_GROUPED_ROUND_BYTES, _MOST_GROUPED_BATCHES = 512 << 20, 32
_ROUND_IN_GROUPS = 4
# Frames of one group take at most this share of a batch.
_FEWEST_GROUPS_IN_A_BATCH = 16


class Budget(NamedTuple):
    """`cache` is bytes of stored data, and `batches` is how many may exist at once, the caller's included."""

    cache: int
    batches: int
    batch_bytes: int

    @classmethod
    def of(cls, recipe: LoaderSpec, options: LoaderOptions) -> "Budget":
        batch_bytes = recipe.sample_bytes * options.batch_size
        memory, cache = options.memory, options.cache
        if memory is None:
            cache = cache or DEFAULT_MEMORY // 2
            memory = cache + max(DEFAULT_MEMORY // 2, _BATCHES_BY_DEFAULT * batch_bytes)
        needed = _FEWEST_BATCHES * batch_bytes
        cache = cache or max(min(memory // 2, memory - needed), memory // 16, 1)
        if memory - cache < needed:
            raise OptionError(
                f"memory is {memory:,} bytes, of which the cache takes {cache:,}, and two batches take {needed:,}. "
                "Give more memory, a smaller batch_size, or resize=."
            )
        room = memory - cache - memory // _SPARE_SHARE
        return cls(cache, max(_FEWEST_BATCHES, room // batch_bytes), batch_bytes)

    def round_batches(self, group: int) -> int:
        """How many batches are drawn and made together, when `group` frames are best decoded at once."""
        if group > 1:
            wanted = min(
                _ROUND_IN_GROUPS * group, _MOST_GROUPED_BATCHES, max(2, _GROUPED_ROUND_BYTES // self.batch_bytes)
            )
        else:
            # A few rounds are in flight, and each keeps its stored pictures too, which can be as large as the decoded.
            wanted = min(
                _MOST_LIGHT_BATCHES, _LIGHT_ROUND_BYTES // self.batch_bytes, self.batches // _LIGHT_ROUND_SHARE
            )
        # One round is made while another is used.
        return max(1, min(wanted, (self.batches - 1) // 2))


def run_length(group: int, round_batches: int, batch_size: int) -> int:
    """How many frames of one group are drawn together, to be spread over the batches of a round."""
    most = round_batches * max(1, batch_size // _FEWEST_GROUPS_IN_A_BATCH)
    return -(-group // -(-group // most))
