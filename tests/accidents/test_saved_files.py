"""Files and folders as people, their editors and their systems really save them read as the clean ones do."""

import codecs
import functools
import hashlib
import json
import os
import re

import pytest

from tests.accidents.judge import observe
from tests.accidents.samples import KINDS
from tests.accidents.uses import Subject, checking, opening, reading

# Nobody but Potato writes its notes.
TEXT_FILES = [name for name, kind in KINDS.items() if re.search(r"\.(jsonl?|csv)$", kind.file) and "notes" not in name]
FOLDERS = ["lerobot_v3", "lerobot_v2", "hdf5_folder", "rlds", "manifest"]


def _rewritten(text, change=lambda value: value, **parsing):
    if text.startswith("id,"):
        return re.sub(r",(\d)$", r",\1.0", text, flags=re.M) if parsing else text
    if text.startswith("t,"):
        return text
    documents = text.splitlines() if re.search(r"}\n{", text) else [text]
    return "".join(json.dumps(change(json.loads(one, **parsing))) + "\n" for one in documents)


def _with_nan(value):
    return [*map(_with_nan, value)] if isinstance(value, list) else {**value, "gain": float("nan")}


SAVINGS = {
    "a byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: (text + "\n").replace("\n", "\r\n").encode(),
    "CR": lambda text: (text + "\n").replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n") + "\n \n").encode(),
    "30.0 for 30": lambda text: _rewritten(text, parse_int=float).encode(),
    "NaN": lambda text: _rewritten(text, _with_nan).encode(),
}


def seen(url, labels=None):
    subject = Subject(url, None, labels)
    return [observe(use, subject) for use in (opening, reading, checking)]


def seen_in(folder, kind):
    return seen(folder / kind.opened, folder / kind.file if kind.sample == "labels" else None)


@functools.cache
def clean(bench, sample):
    outcomes = seen(bench.fresh(sample) / "set")
    assert not any(one.crash or one.refusals for one in outcomes)
    return outcomes


@pytest.mark.parametrize("name", TEXT_FILES)
def test_text_however_it_is_saved(bench, name):
    kind = KINDS[name]
    folder = bench.fresh(kind.sample)
    text, expected = (folder / kind.file).read_text(), seen_in(folder, kind)
    for saving, save in SAVINGS.items():
        (folder / kind.file).write_bytes(save(text))
        assert seen_in(folder, kind) == expected, saving


def test_items_from_a_spreadsheet(bench):
    file = bench.fresh("items") / "picks.csv"
    expected = seen(file)
    rows = ["Picks for März;;;", ";;;", "ID;Episode;Episode Index;", *(f'"pick {n}";set.hdf5;{n},0;' for n in range(3))]
    file.with_name("PICKS.CSV").write_text("\r\n".join([*rows[:4], ";;;", *rows[4:], ";;;"]), encoding="utf-8-sig")
    assert seen(file.with_name("PICKS.CSV")) == expected


@pytest.mark.parametrize("sample", FOLDERS)
def test_litter_in_every_folder(bench, sample):
    expected, root = clean(bench, sample), bench.fresh(sample) / "set"
    for path in [root, *list(root.rglob("*"))]:
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7\0\2\0\0Mac OS X")
        if path.is_dir():
            for name in (".DS_Store", "Thumbs.db", "desktop.ini"):
                (path / name).write_bytes(b"\0\0\0\1Bud1")
            for name in ("__MACOSX", ".ipynb_checkpoints", "@eaDir"):
                (path / name).mkdir()
        else:
            for pattern in ("{}~", "{}.bak", "{}.orig", ".{}.swp", "#{}#", "{}:Zone.Identifier"):
                path.with_name(pattern.format(path.name)).write_bytes(path.read_bytes())
    assert seen(root) == expected


@pytest.mark.parametrize("sample", FOLDERS)
def test_a_hugging_face_cache(bench, sample):
    expected, folder = clean(bench, sample), bench.fresh(sample)
    (folder / "blobs").mkdir()
    for file in [path for path in (folder / "set").rglob("*") if path.is_file()]:
        blob = file.replace(folder / "blobs" / hashlib.sha256(file.read_bytes()).hexdigest())
        file.symlink_to(os.path.relpath(blob, file.parent))
    assert seen(folder / "set") == expected


@pytest.mark.parametrize("name", ["v3 parquet", "v2 video", "hdf5 member", "tfrecord", "episode.json", "png"])
def test_a_link_whose_blob_was_never_fetched_is_named(bench, name):
    folder = bench.fresh(KINDS[name].sample)
    (file := folder / KINDS[name].file).unlink()
    file.symlink_to("../blobs/absent")
    _, *outcomes = seen(folder / "set")
    assert all(any(str(file) in message for message in one.refusals) for one in outcomes), outcomes


@pytest.mark.parametrize("sample", FOLDERS)
def test_paths_as_people_type_them(bench, monkeypatch, sample):
    expected, folder = clean(bench, sample), bench.fresh(sample)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.chdir(folder / "set")
    for url in ("~/set", "~/set/", f"{folder}//set//", ".", "../set/.", f"file://{folder}/set/"):
        assert seen(url) == expected, url
    awkward = folder / "März [1] #2 100%? {a}*"
    (folder / "set").rename(awkward)
    assert repr(seen(awkward)).replace(awkward.name, "set") == repr(expected)


@pytest.mark.parametrize("sample", ["hdf5_folder", "manifest"])
def test_upper_case_extensions(bench, sample):
    expected, root = clean(bench, sample), bench.fresh(sample) / "set"
    for file in [path for path in root.rglob("*.*") if path.suffix != ".json"]:
        file.rename(file.with_suffix(file.suffix.upper()))
    for file in root.rglob("episode.json"):
        file.write_text(re.sub(r'\.[a-z]\w+"', lambda found: found[0].upper(), file.read_text()))
    assert seen(root) == expected
