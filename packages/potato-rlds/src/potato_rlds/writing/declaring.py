"""features.json, as TFDS spells it. TFDS refuses any key that it does not know."""

from collections.abc import Iterable, Mapping
from typing import Any

from potato_rlds.metadata.features import STEPS, Feature

_CLASSES = "tensorflow_datasets.core.features."


def features_json(features: Iterable[Feature]) -> dict[str, Any]:
    steps: dict[str, Any] = {}
    episode: dict[str, Any] = {}
    for feature in features:
        (steps if feature.is_per_step else episode)[feature.name] = _leaf(feature)
    sequence = _node("dataset_feature.Dataset", sequence={"feature": _dictionary(steps), "length": "-1"})
    return _dictionary({STEPS: sequence, **episode})


def _dictionary(leaves: Mapping[str, Any]) -> dict[str, Any]:
    """Nested at each `/`, except where the part before it is a leaf itself."""
    children: dict[str, Any] = {}
    groups: dict[str, dict[str, Any]] = {}
    for name, leaf in leaves.items():
        group, _, rest = name.partition("/")
        if group and rest and group not in leaves:
            groups.setdefault(group, {})[rest] = leaf
        else:
            children[name] = leaf
    children.update({group: _dictionary(members) for group, members in groups.items()})
    return _node("features_dict.FeaturesDict", featuresDict={"features": children})


def _leaf(feature: Feature) -> dict[str, Any]:
    sizes = [str(-1 if size is None else size) for size in feature.shape]
    content = {"shape": {"dimensions": sizes} if sizes else {}, "dtype": feature.dtype}
    if feature.kind == "image":
        declared = {"encodingFormat": feature.encoding} if feature.encoding else {}
        node = _node("image_feature.Image", image={**content, **declared})
    elif feature.dtype == "string" and not sizes:
        node = _node("text_feature.Text", text={})
    else:
        node = _node("tensor_feature.Tensor", tensor={**content, "encoding": feature.encoding})
    return {**node, "description": feature.description} if feature.description else node


def _node(class_name: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": _CLASSES + class_name, **content}
