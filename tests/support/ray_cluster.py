"""A real Ray cluster that stays on loopback. Enter `confined` before anything imports Ray."""

import contextlib
import logging
import os
import tempfile
from pathlib import Path
from unittest import mock

from peers import OFFLINE_ENV
from tests.support.loopback import LoopbackServer

ROOT = Path(__file__).parents[2]
NODE = {"num_cpus": 1, "num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 200 << 20}


class _Collector(LoopbackServer):
    """Takes the one report that a test cluster sends even with reporting off."""

    def answer(self, request):
        request.reply(200)


@contextlib.contextmanager
def confined():
    """Keeps this process and its children from metadata servers, outside addresses and the user's own Ray."""
    # Under /tmp, because the path of a socket may have 107 bytes at most.
    with tempfile.TemporaryDirectory(prefix="r", dir="/tmp", ignore_cleanup_errors=True) as home, _Collector() as sink:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables = {
            **OFFLINE_ENV,
            "HOME": home,
            "PYTHONPATH": str(ROOT),
            "RAY_ADDRESS": "",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": sink.endpoint,
            # Ray's workers are nice by default, and starve on a busy machine.
            "RAY_worker_niceness": "0",
        }
        with mock.patch.dict(os.environ, variables):
            yield


@contextlib.contextmanager
def two_nodes():
    """One core each, with this process joined as a driver."""
    with confined():
        import ray
        from ray.cluster_utils import Cluster

        notices_deaths = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
        head = {**NODE, "include_dashboard": False, "_system_config": notices_deaths}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            cluster.add_node(**NODE)
            ray.init(address=cluster.address, logging_level=logging.ERROR)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
