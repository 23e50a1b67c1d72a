"""How quickly the viewer answers, in Chromium: `python -m benchmarks.viewer [JOB...]`.

Exits with status 1 when a target is missed.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

from benchmarks import report, workloads
from tests.lerobot.building import write_v3
from tests.support.chromium import chromium

_CLICK_TO_LANES = """async (index) => {
  const start = performance.now();
  document.querySelectorAll(".row")[index].click();
  const inSight = () =>
    [...document.querySelectorAll(".lane")].filter(lane => lane.getBoundingClientRect().top < innerHeight);
  do await new Promise(requestAnimationFrame);
  while (document.querySelector("#episode").ariaBusy === "true" || !inSight().every(lane => lane.matches(".drawn")));
  return (performance.now() - start) / 1000;
}"""
_FRAME_TIMES = """async (isZooming) => {
  const ruler = document.querySelector("#ruler"), {left, width} = ruler.getBoundingClientRect(), times = [];
  const at = (step) => ({bubbles: true, clientX: left + width * step / 90});
  ruler.dispatchEvent(new PointerEvent("pointerdown", at(0)));
  for (let step = 0; step < 90; step++) {
    if (isZooming) ruler.dispatchEvent(new WheelEvent("wheel", {...at(45), ctrlKey: true, deltaY: -2}));
    else ruler.dispatchEvent(new PointerEvent("pointermove", at(step)));
    times.push(await new Promise(requestAnimationFrame));
  }
  ruler.dispatchEvent(new PointerEvent("pointerup", at(90)));
  return times.slice(1).map((time, step) => time - times[step]);
}"""


@contextlib.contextmanager
def _viewing(browser, dataset: Path, folder: Path, height: int = 1080):
    """A page on a new `potato view` process, that process, and the seconds from its start to the list's first rows."""
    command = [sys.executable, "-m", "potato_core", "view", dataset, "--no-browser", "--port", "0"]
    with browser.new_page(viewport={"width": 1920, "height": height}) as page:
        start = time.perf_counter()
        with psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
            try:
                page.goto(process.stdout.readline().strip())
                page.wait_for_selector(".row")
                yield page, process, time.perf_counter() - start
            finally:
                process.terminate()


def _row(job: str, amount: float, at_most: float, unit: str) -> report.Row:
    return report.Row(job, "", f"{amount:.3g} {unit}", f"{at_most:g} {unit}", amount <= at_most)


def _open_first(page) -> None:
    page.locator(".row").first.click()
    page.wait_for_selector(".lane.drawn")


def _lanes(browser, folder: Path, name: str) -> list[report.Row]:
    with _viewing(browser, workloads.path(name), folder) as (page, _, _):
        _open_first(page)
        slowest = max(page.evaluate(_CLICK_TO_LANES, index) for index in (1, 2, 3))
    return [_row(f"Click to lanes, slowest of 3, {name}", slowest, 1, "s")]


def _hour(browser, folder: Path) -> list[report.Row]:
    frames = 3600 * 50
    values = np.random.default_rng(0).standard_normal((2 * frames, 48), np.float32).cumsum(axis=0)
    column = pa.FixedSizeListArray.from_arrays(values.ravel(), 48)
    declared = {"dtype": "float32", "shape": [48], "names": None}
    dataset = write_v3(folder / "hour", (frames, frames), columns={"observation.state": (declared, column)})
    # Tall enough for all 50 lanes to be in sight at once.
    with _viewing(browser, dataset, folder, height=2200) as (page, _, _):
        _open_first(page)
        seconds = page.evaluate(_CLICK_TO_LANES, 1)
        assert page.locator(".lane.drawn").count() == 50
        scrubbing, zooming = (page.evaluate(_FRAME_TIMES, is_zooming) for is_zooming in (False, True))
    return [
        _row("An hour at 50 Hz, click to 50 lanes", seconds, 2, "s"),
        _row("The same, 95th percentile frame while scrubbing", float(np.quantile(scrubbing, 0.95)), 34, "ms"),
        _row("The same, median frame while zooming", statistics.median(zooming), 100, "ms"),
    ]


def _list(browser, folder: Path) -> list[report.Row]:
    dataset = write_v3(folder / "many", (2,) * 100_000, per_file=10_000, row_group_size=20_000)
    with _viewing(browser, dataset, folder) as (page, process, seconds):
        rows = [_row("100,000 episodes, new process to the list", seconds, 3, "s")]
        start = time.perf_counter()
        page.wait_for_selector("#export-facts:not(:empty)")
        rows.append(_row("The same, from there to the overview", time.perf_counter() - start, 2, "s"))
        page.wait_for_selector("#list-status:has-text('Check')")
        for job, query in (
            ("search", "search=place+9"),
            ("sort", "sort=instruction"),
            ("expression", "where=length<9"),
        ):
            start = time.perf_counter()
            assert json.loads(page.request.get(f"{page.url.partition('?')[0]}api/episodes?{query}").body())["rows"]
            rows.append(_row(f"The same, {job}", time.perf_counter() - start, 0.5, "s"))
        return [
            *rows,
            _row("The same, server without its checking process", process.memory_info().rss / 2**20, 300, "MiB"),
        ]


def main() -> int:
    own = {"hour": _hour, "list": _list}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=[*workloads.NAMES, *own], help="workloads, `hour` or `list`")
    jobs, rows = parser.parse_args().jobs, []
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        for job in jobs:
            rows += own[job](browser, Path(name)) if job in own else _lanes(browser, Path(name), job)
    print(report.table(rows))
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
