"""The tolerance for comparing resized images, since another library version or CPU may round differently."""

import numpy as np

from potato_core.media.images.resize import reduced_size
from potato_core.model.frames import Frames
from potato_core.model.indexing import Array
from potato_core.transforms.images.resize import resized_from

# The filter has two passes, and each rounds.
_LEVELS = 2


class ResizeMatch:
    """Compares colour streams of which either may have been resized. `original` is the one that the caller resizes."""

    def __init__(self, a: Frames, b: Frames, original: Frames | None) -> None:
        found = (original, resized_from(a), resized_from(b))
        self._originals = [frames for frames in found if frames is not None]

    def accepts(self, mine: Array, theirs: Array) -> bool:
        if not self._originals or mine.dtype != np.uint8 or mine.shape[2] != 3:
            return False
        errors = np.abs(mine.astype(np.int16) - theirs)
        if errors.max() <= _LEVELS:
            return True
        # One side may have decoded a large JPEG at a reduced size, which changes sharp edges by more.
        sizes = [frames.frame_shape[:2] for frames in self._originals if frames.encoding == "jpeg"]
        return any(reduced_size(size, mine.shape[:2]) != size for size in sizes) and errors.mean() <= _LEVELS
