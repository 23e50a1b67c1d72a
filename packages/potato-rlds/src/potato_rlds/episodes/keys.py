"""The keys of a record under which TFDS stores the parts of a feature."""

from potato_rlds.metadata.features import Feature


def values_key(feature: Feature, part: str = "value") -> str:
    """Where a feature's values, or the shapes of its values, are stored."""
    return _stem(feature, part) + ("/ragged_flat_values" if feature.depth > 1 else "")


def lengths_key(feature: Feature, level: int) -> str:
    """Where the lengths of the rows at one ragged level are stored."""
    return f"{_stem(feature, 'value')}/ragged_row_lengths_{level}"


def has_shapes(feature: Feature) -> bool:
    """Whether each value's shape is stored beside it, since its size cannot tell two unknown axes."""
    return feature.kind == "tensor" and feature.shape.count(None) > 1


def _stem(feature: Feature, part: str) -> str:
    return f"{feature.key}/{part}" if has_shapes(feature) else feature.key
