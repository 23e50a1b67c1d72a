"""Checking that every Ray node can run a job before the job is submitted."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from potato_core.engines.broadcast import pack
from potato_core.engines.ray_connection import import_ray
from potato_core.engines.requirements import Requirements, requirements_of
from potato_core.model.errors import WorkerError
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader
from potato_core.model.runtime.version import VERSION
from potato_core.storage import Destination


class Preflight:
    """Checks the nodes for what a job needs. `formats` are those needed in addition to the readers' own."""

    def __init__(self, readers: Sequence[Reader], out: Destination | None = None, formats: Sequence[str] = ()) -> None:
        self._job = readers, out, formats
        self.passed: set[str] = set()

    def run(self) -> None:
        """Ask each working node that has not passed yet, and raise an error that lists what they lack."""
        nodes = [
            node
            for node in import_ray().nodes()
            if node["Alive"] and node["Resources"].get("CPU") and node["NodeID"] not in self.passed
        ]
        if not nodes:
            return
        with requirements_of(*self._job) as requirements:
            problems = _ask(nodes, requirements, self._job[0])
        if problems:
            lines = [f"{_named(names)}: {problem}" for problem, names in problems.items()]
            raise WorkerError("\n  ".join(["the Ray cluster cannot do this job:", *lines]))
        self.passed |= {node["NodeID"] for node in nodes}


def _ask(nodes: Sequence[Any], requirements: Requirements, readers: Sequence[Reader]) -> dict[str, list[str]]:
    """The nodes that have each problem."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ray = import_ray()
    # It asks for no CPU, so that a busy node answers too.
    check_node = ray.remote(num_cpus=0)(_node_check())
    question = VERSION, pack(requirements), ray.put(pack(readers))
    answers = [
        check_node.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
            *question
        )
        for node in nodes
    ]
    problems: dict[str, list[str]] = {}
    for node, answer in zip(nodes, answers, strict=True):
        try:
            found = ray.get(answer)
        except (ray.exceptions.TaskUnschedulableError, ray.exceptions.NodeDiedError):
            # It has left the cluster, and will be given no work.
            continue
        except ray.exceptions.RayError as error:
            found = [f"cannot run a task ({str(error).strip().splitlines()[-1]}). See Ray's logs there."]
        for problem in found:
            problems.setdefault(problem, []).append(f"{node['NodeManagerAddress']} ({node['NodeID'][:8]})")
    return problems


def _node_check() -> Callable[[str, bytes, bytes], list[str]]:
    # A nested function is pickled by value, so it runs even on a node with another version of Potato, or none.
    def check_node(version: str, requirements: bytes, readers: bytes) -> list[str]:
        from importlib import metadata

        try:
            # Asked before any import, since another version may keep its modules elsewhere.
            if (installed := metadata.version("potato-core")) != version:
                return [f"has Potato {installed}, and the driver has {version}. Install that there."]
            from potato_core.engines.broadcast import unpack
            from potato_core.model.errors import PotatoError
        except ImportError as error:
            return [f"cannot import Potato ({error}). Install potato-core {version} there."]
        try:
            if not (problems := unpack(requirements).unmet()):
                unpack(readers)
        except PotatoError as error:
            return [str(error)]
        return problems

    return check_node


def _named(nodes: Collection[str]) -> str:
    return f"node{'s' if len(nodes) > 1 else ''} {list_names(nodes, 4)}"
