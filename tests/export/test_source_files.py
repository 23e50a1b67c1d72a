"""The files that an export reads decide whether it resumes, and those that it does not read are named."""

import itertools
import json
import os
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

import potato_core as potato
from potato_core.ops.export import run
from potato_core.plugins.writing import Survey
from tests.export.test_interruptions import content
from tests.export.test_overwriting import add, write_aloha
from tests.support.cli import run_cli
from tests.support.recordings import WRITERS, tree, write_capture
from tests.support.web import WebServer


@pytest.fixture(autouse=True)
def a_part_for_each_episode(monkeypatch):
    monkeypatch.setattr(Survey, "partition", lambda self, *_, **__: [range(n, n + 1) for n in range(len(self.lengths))])


def resumed_parts(source, out, change, format="manifest", **options):
    """How many parts an export resumes from, if `change` is called after it was stopped with all of them written."""

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "encode_provenance", interrupt)
        with pytest.raises(KeyboardInterrupt):
            potato.export(source, out, format, workers=1, **options)
    change()
    return potato.export(source, out, format, workers=1, **options).resumed_parts


def save(path, value):
    """An array or an image. The new file takes the old one's place, so it has another version on any clock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"draft{path.suffix}")
    if path.suffix == ".png":
        Image.new("RGB", (16, 16), (value, 0, 0)).save(draft)
    else:
        np.save(draft, np.arange(2.0) + value)
    draft.replace(path)


def camera(**keys):
    return {"streams": [{"name": "top", **keys}]}


OUTSIDE = {
    "array": ("raw/a.npy", {"series": [{"name": "action", "url": "../../raw/a.npy"}]}),
    "hidden array": ("set/.cache/a.npy", {"series": [{"name": "action", "url": "../.cache/a.npy"}]}),
    "timestamps": ("raw/a.npy", {"timestamps": {"url": "../../raw/a.npy"}}),
    "extra": ("raw/a.npy", {"extras": {"poses": {"start": {"$array": {"url": "../../raw/a.npy"}}}}}),
    "listed images": ("raw/1.png", camera(images=["../../raw/0.png", "../../raw/1.png"])),
    "image pattern": ("raw/1.png", camera(images="../../raw/{frame}.png", length=2)),
    "image folder": ("raw/1.png", camera(images="../../raw")),
}


def write_linking(folder, kind):
    name, keys = OUTSIDE[kind]
    for file in (name, "raw/0.png"):
        save(folder / file, 1)
    (folder / "set/run_0").mkdir(parents=True)
    manifest = {"fps": 10, "series": [{"name": "action", "values": [[0.0], [1.0]]}], **keys}
    (folder / "set/run_0/episode.json").write_text(json.dumps(manifest))
    return folder / name


@pytest.mark.parametrize("kind", OUTSIDE)
def test_a_changed_file_outside_a_manifests_folder_starts_afresh(tmp_path, kind):
    file, source = write_linking(tmp_path, kind), tmp_path / "set"
    assert resumed_parts(source, tmp_path / "same", lambda: save(tmp_path / "raw/other.npy", 0), lossless=True) == 1
    assert resumed_parts(source, tmp_path / "changed", lambda: save(file, 200), lossless=True) == 0
    assert potato.diff(source, tmp_path / "changed").ok


def test_a_changed_video_outside_the_folder_starts_afresh(tmp_path):
    for seed in (0, 1):
        potato.export(write_capture(tmp_path / "a.h5", (4,), seed=seed), tmp_path / f"take_{seed}", "manifest")
    first, second = (next((tmp_path / f"take_{seed}").rglob("*.mp4")) for seed in (0, 1))
    (source := tmp_path / "clip.json").write_text(json.dumps({"fps": 10, **camera(url=str(first))}))
    assert resumed_parts(source, tmp_path / "same", lambda: None) == 1
    assert resumed_parts(source, tmp_path / "changed", lambda: second.replace(first)) == 0


def test_what_an_items_files_sources_link_to_counts_too(tmp_path):
    file = write_linking(tmp_path, "array")
    (items := tmp_path / "items.csv").write_text("episode\nset\n")
    assert resumed_parts(items, tmp_path / "same", lambda: None) == 1
    assert resumed_parts(items, tmp_path / "changed", lambda: save(file, 7)) == 0
    assert content(tmp_path / "changed") == [[7, 8]]


def test_a_links_target_counts(tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/monday.h5").symlink_to(write_capture(tmp_path / "a.h5", cameras=()))
    other = write_capture(tmp_path / "b.h5", cameras=(), seed=1)
    assert resumed_parts(tmp_path / "set", tmp_path / "out", lambda: other.replace(tmp_path / "a.h5")) == 0


@pytest.mark.parametrize("was_there", [True, False])
@pytest.mark.parametrize("convention", ["maniskill", "robotwin"])
def test_a_changed_or_new_side_file_of_an_hdf5_file_starts_afresh(tmp_path, convention, was_there):
    (tmp_path / "task/data").mkdir(parents=True)
    with h5py.File(tmp_path / "task/data/episode0.h5", "w") as file:
        names = ["traj_0/actions"] if convention == "maniskill" else ["joint_action/vector", "observation/force"]
        for name in names:
            file[name] = np.ones((3, 2))
    source, side = ("data/episode0.h5", "data") if convention == "maniskill" else ("data", "instructions")

    def say(word):
        said = {"seen": ["lift"], "unseen": [word], "episodes": [{"episode_id": 0, "control_mode": word}]}
        add(tmp_path / "task" / side, {"episode0.json": json.dumps(said).encode()})

    if was_there:
        say("before")
    assert resumed_parts(tmp_path / "task" / source, tmp_path / "same", lambda: None) == 1
    assert resumed_parts(tmp_path / "task" / source, tmp_path / "out", lambda: say("afterwards")) == 0
    assert "afterwards" in str(potato.read(tmp_path / "out").metadata)


def test_changed_labels_start_afresh(tmp_path):
    source, labels = write_capture(tmp_path / "monday.h5", cameras=()), tmp_path / "labels.jsonl"

    def label(outcome):
        lines = [{"format": "potato-labels", "version": 1}, {"source": str(source), "episode": "demo_0", **outcome}]
        labels.write_text("".join(f"{json.dumps(line)}\n" for line in lines))

    label({"outcome": "success"})
    assert resumed_parts(source, tmp_path / "out", lambda: label({"outcome": "failure"}), labels=labels) == 0


@pytest.mark.parametrize("format", WRITERS)
def test_nothing_of_what_potato_wrote_is_left_behind(tmp_path, format):
    source = write_capture(tmp_path / "monday.h5", camera_pose=lambda length: np.eye(3))
    potato.export(source, tmp_path / "set", format, workers=1)
    plan = potato.export(tmp_path / "set", tmp_path / "out", "manifest", episodes=[1], dry_run=True, workers=1)
    assert not [line for line in (*plan.losses, *plan.notes) if "Not carried" in line]


@pytest.mark.parametrize("format", ["lerobot", "lerobot-v2", "rlds", "manifest", "aloha"])
def test_files_that_are_not_carried_over_are_named_in_the_plan_and_the_record(tmp_path, format):
    source = tmp_path / "set"
    if format == "aloha":
        write_aloha(source)
    else:
        potato.export(write_capture(tmp_path / "monday.h5", cameras=()), source, format, workers=1)
    others = ("scores/progress.parquet", "audio/take_0.wav", "audio/take_1.wav", "LICENSE", ".git/HEAD")
    add(source, dict.fromkeys(others, b"x"))
    loss = f"Not carried over from {source}: audio/take_0.wav and 1 more like it, scores/progress.parquet."
    assert loss in " ".join(run_cli("merge", source, source, "--out", tmp_path / "out", "--dry-run").stdout.split())
    with pytest.warns(potato.PotatoWarning, match="Not carried over"):
        potato.export(source, tmp_path / "out", "manifest", workers=1)
    record = json.loads((tmp_path / "out/provenance.json").read_text())
    assert record["losses"] == [loss]
    assert f"Not carried over from {source}: LICENSE." in record["notes"]


@pytest.mark.parametrize("validators", [True, False])
def test_on_a_web_server_without_listings_only_files_known_to_be_unchanged_resume(tmp_path, validators):
    for seed in (0, 1):
        potato.export(write_capture(tmp_path / "a.h5", cameras=(), seed=seed), tmp_path / f"set_{seed}", "lerobot-v2")
    shutil.rmtree(tmp_path / "set_0/meta/potato")
    (tmp_path / "set_0/provenance.json").unlink()
    new, old = (tmp_path / f"set_{seed}/data/chunk-000/episode_000002.parquet" for seed in (1, 0))
    with WebServer(tmp_path, listings=False, validators=validators) as server:
        url = f"{server.endpoint}/set_0"
        assert resumed_parts(url, tmp_path / "same", lambda: None) == (3 if validators else 0)
        assert resumed_parts(url, tmp_path / "changed", lambda: new.replace(old)) == 0


@pytest.mark.slow
@pytest.mark.parametrize("status", [403, 503])
@pytest.mark.parametrize("format", ["aloha", "lerobot-v2", "rlds", "manifest"])
def test_a_login_or_a_store_that_goes_at_any_request_costs_no_episode_and_no_part(
    tmp_path, s3, impatient, monkeypatch, format, status
):
    made = tmp_path / "made"
    if format == "aloha":
        add(write_aloha(made, 3), {"expanded_instruction_gpt-4-turbo.json": b'{"instruction": "fold"}'})
    else:
        potato.export(write_capture(tmp_path / "monday.h5", cameras=()), made, format, workers=1)
    expected, resumed = [(one.instruction, one.fps) for one in potato.open(made)], set()
    with s3.proxied() as (remote, proxy):
        options = {"only_usable": True, "workers": 1, "storage_options": remote.options}
        for step in itertools.count():
            # Another URL each time, so that nothing comes from a cache.
            url, out, requests = f"{remote.url()}/{step}", tmp_path / f"out_{step}", itertools.count()
            add(url, tree(made), remote.options)
            proxy.fail(status, when=lambda seen, requests=requests, step=step: next(requests) >= step)
            try:
                report, stopped = potato.export(url, out, "manifest", **options), False
            except (potato.AccessDeniedError, potato.StoreUnavailableError):
                assert not out.exists()
                finished = len(list(tmp_path.glob(f".potato-work.{out.name}/*/parts/*.json")))
                proxy.reset()
                report, stopped = potato.export(url, out, "manifest", **options), True
                assert report.resumed_parts == finished
                resumed.add(finished)
            assert not report.left_out
            assert content(out) == content(made)
            assert [(one.instruction, one.fps) for one in potato.open(out)] == expected
            if not stopped:
                break
    assert resumed


@pytest.mark.slow
def test_finished_parts_outlast_a_run_whose_login_to_a_linked_store_has_expired(tmp_path, s3, impatient):
    with s3.proxied() as (remote, proxy):
        url = remote.url()
        save(tmp_path / "raw/a.npy", 1)
        add(url, tree(tmp_path / "raw"), remote.options)
        extras = {"poses": {"$array": {"url": f"{url}/a.npy", "length": 2, "shape": [], "dtype": "float64"}}}
        manifest = {"fps": 10, "series": [{"name": "action", "values": [[0.0], [1.0]]}], "extras": extras}
        (source := tmp_path / "clip.json").write_text(json.dumps(manifest))
        options = {"storage_options": {"s3": remote.options}}

        def run_while_expired():
            proxy.fail(403)
            with pytest.raises(potato.AccessDeniedError, match="Renew the login"):
                potato.export(source, tmp_path / "out", "manifest", workers=1, **options)
            proxy.reset()

        assert resumed_parts(source, tmp_path / "out", run_while_expired, **options) == 1


def test_a_file_rewritten_with_its_old_size_and_time_starts_afresh(tmp_path):
    file = write_linking(tmp_path, "array")

    def rewrite():
        before = file.stat()
        np.save(file, np.arange(2.0) + 7)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert resumed_parts(tmp_path / "set", tmp_path / "out", rewrite) == 0
    assert content(tmp_path / "out") == [[7, 8]]


@pytest.mark.parametrize("as_folder", [False, True])
def test_large_datasets_outside_an_hdf5_files_episodes_are_named(tmp_path, as_folder):
    (tmp_path / "set").mkdir()
    path = write_capture(tmp_path / "set/a.h5", cameras=())
    with h5py.File(path, "r+") as file:
        file["scene/mesh"], file["data/background"], file["gravity"] = np.ones(5000), np.ones(5000), np.ones(3)
    with pytest.warns(potato.PotatoWarning):
        report = potato.export(path.parent if as_folder else path, tmp_path / "out", "manifest", dry_run=True)
    assert report.losses == [f"Not carried over from {path}: /data/background, /scene/mesh."]


def test_a_users_file_among_potatos_notes_is_not_the_datasets(tmp_path):
    source, out = write_capture(tmp_path / "a.h5", cameras=()), tmp_path / "out"
    potato.export(source, out, "lerobot", workers=1, consumer_check=False)
    (mine := out / "meta/potato/calibration.json").write_text("{}")
    with pytest.warns(potato.PotatoWarning, match="calibration.json"):
        potato.export(out, tmp_path / "again", "manifest", dry_run=True)
    potato.export(source, out, "lerobot", workers=1, consumer_check=False, overwrite=True)
    assert mine.read_text() == "{}"
