"""What lerobot 0.6 records passes, and what it merges is caught and repaired. 0.7 no longer averages quantiles."""

from pathlib import Path

import pytest

import peers
import potato_core as potato
from tests.support.cli import run_cli

pytestmark = pytest.mark.interop


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    peers.run("lerobot-0.6", Path(__file__).parent / "peer_scripts/recording_small.py", folder)
    return folder


def test_a_small_recording_gets_a_warning_for_its_averaged_quantiles_and_no_error(folder):
    assert potato.stats(folder / "first")["action"].outside.max() > 0.2
    assert [one.code for one in potato.check(folder / "first").findings] == ["statistics-outside-minor"]


def test_lerobots_merge_is_an_error_until_it_is_repaired(folder):
    assert [one.code for one in potato.check(folder / "merged").errors] == ["statistics-outside"]
    run_cli("stats", folder / "merged", "--write")
    run_cli("check", folder / "merged", "--strict")


def test_potatos_merge_of_the_same_gives_no_finding(folder):
    run_cli("merge", folder / "first", folder / "second", "--out", folder / "ours", "--no-consumer-check")
    run_cli("check", folder / "ours", "--strict")
