"""docs/whole-job.md, from ALOHA files in a bucket to a trained policy."""

import contextlib
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

import peers
import potato_core as potato
from tests.manual.lab import ROOT, blocks, commands
from tests.support.chromium import chromium
from tests.support.cli import run_cli
from tests.support.hdf5_files import padded_rows, write_tree
from tests.support.numbered_frames import frame_number, numbered_frames
from tests.support.rlds_files import image_file
from tests.viewer.driving import Tab

LENGTH = 20


def joints(number):
    return np.sin(np.linspace(0, 1, LENGTH)[:, None] * np.arange(1, 15) + number).astype(np.float32)


def write_aloha(path, number, is_compressed, has_nan):
    action, frames = joints(number) + np.float32(0.01), numbered_frames(LENGTH, number * LENGTH, 64, 64)
    if has_nan:
        action[7, 3] = np.nan
    if is_compressed:
        # The recorder hands RGB to an encoder that expects BGR.
        frames = padded_rows([image_file(frame[..., ::-1], "JPEG") for frame in frames])
    fields = {"action": action, "observations/qpos": joints(number), "observations/images/cam_high": frames}
    write_tree(path, {"@sim": False, "@compress": is_compressed, **fields})


@contextlib.contextmanager
def viewing(browser, words):
    command = [sys.executable, "-m", "potato_core", *words, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process, browser.new_page() as page:
        try:
            tab = Tab(page, process.stdout.readline().strip()).ready_to_label()
            yield tab
            tab.saved()
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


@pytest.mark.interop
def test_from_a_bucket_to_a_policy(s3, logged_in, tmp_path):
    for day, numbers in {"monday": (0, 1, 2), "tuesday": (3, 4)}.items():
        for index, number in enumerate(numbers):
            path = tmp_path / day / f"episode_{index}.hdf5"
            write_aloha(path, number, is_compressed=day == "tuesday", has_nan=number == 1)
        s3.upload(tmp_path / day, f"aloha/{day}")
    *scripts, training = (text for _, text in blocks("docs/whole-job.md", "bash"))
    checks, views, writes = ([words for _, words in commands(script)] for script in scripts)

    assert "episode episode_1, action: 1 NaN" in run_cli(*checks[0], status=1).stdout
    run_cli(*checks[1])

    with chromium() as browser:
        with viewing(browser, views[0]) as tab:
            tab.press("n", *"reach", "Enter", "i", "Shift+ArrowRight", "o", "k")
            assert tab.number_at(10) == 10
        with viewing(browser, views[1]) as tab:
            tab.press("1", "End", "o", "ArrowDown")
            tab.wait_for_text("#episode-facts", "episode_1")
            assert tab.number_at(0) == 4 * LENGTH
            tab.ready_to_label().press("x")

    for words in writes:
        run_cli(*words)
    week, kept = potato.open("s3://lab/folds/week"), (0, 2, 3)
    np.testing.assert_array_equal([one.signals["state"][:] for one in week], [joints(number) for number in kept])
    assert [frame_number(one.streams["cam_high"][5]) for one in week] == [number * LENGTH + 5 for number in kept]
    assert [list(one.signals["phase"][:]).count("reach") for one in week] == [11, 0, LENGTH]
    assert (week.fps, week[0].metadata["verdict"], week[2].instruction) == (50, "keep", "fold the towel")

    _, script, url = training.split()
    # Recordings whose rate is only assumed train as they are, too.
    printed = peers.run_with_checkout(ROOT / script, url, "s3://lab/aloha/tuesday", "--epochs", 2)
    first, last = re.findall(r"loss (\S+)", printed)
    assert float(last) < float(first)
