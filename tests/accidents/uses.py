"""Every way to use a dataset. Each is a generator of `(what, value)`, where a `Refusal` may stand for the value."""

import asyncio
import contextlib
import json
import warnings
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import fsspec

import potato_core as potato
from potato_core.testing.contents import digest, parts
from potato_viewer.app import make_app
from potato_viewer.catalogue import Catalogue
from potato_viewer.labelling import Labelling


class Refusal(NamedTuple):
    message: str


class Subject(NamedTuple):
    """`held` is the dataset, if it was opened before the accident."""

    path: Path
    outputs: Path
    labels: Path | None = None
    merged_as: str = "manifest"
    held: potato.Dataset | None = None
    #: The rate to resample to, for a bag, whose topics have clocks of their own.
    fps: float | None = None

    def dataset(self):
        if self.held is not None:
            return self.held
        if self.fps is not None:
            return potato.open(self.path).resample(self.fps).with_action("joints/position")
        return potato.open(self.path).with_labels(self.labels) if self.labels else potato.open(self.path)

    def source(self):
        """As a user would give it to an operation."""
        return self.path if self.held is None and self.labels is None and self.fps is None else self.dataset()


def attempt(action, *arguments):
    try:
        return action(*arguments)
    except potato.PotatoError as error:
        return Refusal(str(error))


def opening(subject):
    dataset = subject.dataset()
    yield from enumerate(dataset.episode_ids)
    yield from _leaves("split", {name: list(map(str, positions)) for name, positions in dataset.splits.items()})
    yield "fps", attempt(lambda: dataset.fps)


def reading(subject):
    return _contents(subject.dataset())


def _contents(dataset):
    for position in range(len(dataset)):
        episode = attempt(dataset.__getitem__, position)
        found = episode if isinstance(episode, Refusal) else attempt(parts, episode)
        if isinstance(found, Refusal):
            yield position, found
            continue
        yield (position, "id"), episode.episode_id
        yield from (((position, field.name, "unit"), field.unit) for field in episode.fields)
        yield from (((position, name), attempt(read)) for name, read in found.items())


def exporting(subject):
    return _written(potato.export, subject, [subject.source()], "hdf5")


def merging(subject):
    return _written(potato.merge, subject, [subject.source(), subject.source()], subject.merged_as)


def _written(operation, subject, sources, format):
    out = subject.outputs / operation.__name__ / ("out.hdf5" if format == "hdf5" else "out")
    out.parent.mkdir(parents=True)
    options = {"lossless": True} if format == "manifest" else {}
    try:
        operation(sources, out, format, workers=1, consumer_check=False, on_plan=lambda report: None, **options)
    except potato.PotatoError:
        left = [str(path.relative_to(out.parent)) for path in out.parent.rglob("*")]
        assert not left, f"{operation.__name__} failed and left {left}"
        raise
    for what, value in _contents(potato.open(out)):
        assert not isinstance(value, Refusal), f"{operation.__name__} published damage: {value.message}"
        yield what, value


def checking(subject):
    report = potato.check(subject.source(), deep=True, workers=1)
    yield from ((number, Refusal(one.message)) for number, one in enumerate(report.errors))
    for one in report.warnings:
        warnings.warn(one.message, potato.PotatoWarning, stacklevel=1)
    yield "size", None if report.errors else (report.num_episodes, report.num_frames)


def loading(subject):
    for number, batch in enumerate(subject.dataset().numpy(batch_size=4, shuffle=False, num_workers=0)):
        yield from (((number, name), digest(values)) for name, values in batch.items())


def browsing(subject):
    folders, files = [""], fsspec.filesystem("potato", fo=subject.dataset())
    for folder in folders:
        entries = attempt(files.ls, folder, True)
        if isinstance(entries, Refusal):
            yield folder, entries
            continue
        for entry in entries:
            if entry["type"] == "directory":
                folders.append(entry["name"])
            else:
                content = attempt(files.cat_file, entry["name"])
                is_json = entry["name"].endswith(".json") and not isinstance(content, Refusal)
                content = json.loads(content) if is_json else content
                if is_json and entry["name"] == "dataset.json":
                    _complete(content["episodes"], files)
                yield from _leaves(entry["name"], content)


def _complete(rows, files):
    """The list has null for what nothing has scanned yet, which whoever reads it looks up in the episode."""
    for row in rows:
        unknown = [key for key in ("num_frames", "instruction") if row[key] is None]
        if unknown and isinstance(content := attempt(files.cat_file, f"{row['path']}/episode.json"), bytes):
            row.update({key: json.loads(content).get(key) for key in unknown})


def _leaves(what, value):
    """A JSON document piece by piece, since null and an absent key say "unknown", and a page may explain in place."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{what} {key}", inner)
    else:
        is_problem = isinstance(value, str) and (what.endswith(" problem") or " cannot be read: " in value)
        yield what, Refusal(value) if is_problem else None if value == "" else value


def viewing(subject):
    dataset = potato.open(subject.path) if subject.labels else subject.dataset()
    labels = Labelling(dataset, subject.labels or subject.outputs / "labels.jsonl", None)
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        app = make_app(dataset, Catalogue(dataset), labels, None)

        def get(path, **query):
            return loop.run_until_complete(ask(app, path, query))

        for position in range(len(dataset)):
            yield from _label(position, get("/api/label", episode=position))
            page = get("/api/episode", episode=position)
            if isinstance(page, Refusal):
                yield position, page
            else:
                yield from _leaves(str(position), json.loads(page))
                yield from (((position, what), value) for what, value in _page(get, position, json.loads(page)))


def _label(position, reply):
    said = reply if isinstance(reply, Refusal) else json.loads(reply)
    if isinstance(said, dict) and (notice := said.pop("notice")):
        warnings.warn(notice, potato.PotatoWarning, stacklevel=1)
    yield from _leaves(f"{position} label", said)


def _page(get, position, page):
    yield "times", get("/api/times", episode=position)
    for group in (group for group in page["groups"] if group["lanes"]):
        path = "/api/texts" if group["dtype"] == "text" else "/api/values"
        yield group["name"], get(path, episode=position, signal=group["name"], first=0, count=len(group["lanes"]))
    for name in (camera["name"] for camera in page["cameras"]):
        camera = get("/api/camera", episode=position, stream=name)
        yield from _leaves(name, camera if isinstance(camera, Refusal) else json.loads(camera))
        for frame in range(min(2, page["num_frames"])):
            yield (name, frame), get("/media", episode=position, stream=name, frame=frame)


async def ask(app, path, query):
    """The body of the viewer's answer, or a `Refusal`."""
    scope = {"type": "http", "method": "GET", "path": path, "query_string": urlencode(query).encode()}
    sent = []

    async def send(message):
        sent.append(message)

    await app({**scope, "headers": [(b"host", b"localhost")]}, asyncio.Event().wait, send)
    body = b"".join(message.get("body", b"") for message in sent)
    return body if sent[0]["status"] == 200 else Refusal(json.loads(body)["error"])


USES = {
    "open": opening,
    "read": reading,
    "export": exporting,
    "merge": merging,
    "check": checking,
    "loader": loading,
    "filesystem": browsing,
    "viewer": viewing,
}
