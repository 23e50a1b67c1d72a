"""The `manifest` writer: a folder for each episode, and `dataset.json` last. Making it loads no codec."""

from collections.abc import Mapping
from typing import Any

from potato_core.manifest.locations import DATASET_FILE
from potato_core.plugins.writing import Plan, Survey, Writer


class ManifestWriter(Writer):
    name = "manifest"
    marker = DATASET_FILE
    options = ("codec", "crf", "lossless")
    is_uniform = False

    def plan(self, survey: Survey, options: Mapping[str, Any]) -> Plan:
        from potato_core.manifest.writing.plan import ManifestPlan

        return ManifestPlan(survey, options)
