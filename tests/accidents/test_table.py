"""Every kind of file, in every accident, under every use."""

import functools
import shutil
from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests.accidents.children import unprivileged
from tests.accidents.judge import GOOD, judge, observe_all
from tests.accidents.samples import KINDS
from tests.accidents.uses import USES, Subject

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 12345\n"
PAGE = b"<!DOCTYPE html>\n<html><head><title>502 Bad Gateway</title></head><body>nginx</body></html>\n"


class Accident(NamedTuple):
    #: Takes the file, its kind, and the same file from another take.
    happen: Callable
    #: What a message must say.
    fault: str


def _cut(file, kind, other):
    data = file.read_bytes()
    file.write_bytes(data[: 300 if kind.sample == "array_record" else len(data) * 3 // 5])


def _flip(file, kind, other):
    data = bytearray(file.read_bytes())
    data[kind.telling_byte(data)] ^= 0x10
    file.write_bytes(data)


def _replace(file, kind, other):
    shutil.copy(other, file.with_name(".new")).replace(file)


_DAMAGED = "cut off|damaged|not valid|invalid|cannot be (read|decoded)|checksum|has a fault|has nothing under"
_CHANGED = "changed|replaced"
ACCIDENTS = {
    "missing": Accident(lambda file, *_: file.unlink(), "does not exist|is missing|(has|but) no "),
    "empty": Accident(lambda file, *_: file.write_bytes(b""), "is empty"),
    "cut off": Accident(_cut, _DAMAGED),
    "LFS pointer": Accident(lambda file, *_: file.write_bytes(POINTER), "Git LFS pointer"),
    "HTML page": Accident(lambda file, *_: file.write_bytes(PAGE), "HTML page"),
    "flipped byte": Accident(_flip, _DAMAGED),
    "unreadable": Accident(lambda file, *_: file.chmod(0), "permission denied"),
    "replaced while open": Accident(_replace, _CHANGED),
    "overwritten while open": Accident(lambda file, kind, other: file.write_bytes(other.read_bytes()), _CHANGED),
}
EVERYDAY = {("v3 parquet", "cut off"), ("hdf5 member", "LFS pointer"), ("tfrecord", "flipped byte")}


def subject_in(folder, kind):
    (folder / "outputs").mkdir()
    labels = folder / kind.file if kind.sample == "labels" else None
    return Subject(folder / kind.opened, folder / "outputs", labels, kind.merged_as, fps=kind.fps)


@functools.cache
def _sound(bench, kind):
    outcomes = observe_all(subject_in(bench.fresh(kind.sample), kind))
    for name, outcome in outcomes.items():
        assert (outcome.crash, outcome.refusals, bool(outcome.values)) == (None, [], True), name
    return outcomes


def verdicts(bench, kind, name):
    accident, is_open = ACCIDENTS[name], name.endswith("while open")
    truths = [_sound(bench, kind if kind.sample == "labels" else kind._replace(file="", telling_byte=None))]
    other = bench.master(kind.sample, take=1) / kind.file if is_open else None
    folder = bench.fresh(kind.sample)
    subject = subject_in(folder, kind)
    if is_open:
        subject = subject._replace(held=subject.dataset())
        for field in subject.held[0].fields:
            field[:1]
    accident.happen(folder / kind.file, kind, other)
    found = unprivileged(folder, lambda: observe_all(subject)) if name == "unreadable" else observe_all(subject)

    def judged():
        terms = kind.file, accident.fault, name == "missing" and kind.is_dispensable
        return {use: judge(found[use], [one[use] for one in truths], *terms) for use in USES}

    if is_open and any(verdict.word not in GOOD for verdict in judged().values()):
        # A file that had not been touched may give its new contents, so long as none of the old are mixed in.
        shutil.rmtree(subject.outputs)
        truths.append(observe_all(subject_in(folder, kind)))
    return judged()


CASES = [
    pytest.param(kind, accident, marks=() if (kind, accident) in EVERYDAY else pytest.mark.slow)
    for kind in KINDS
    for accident in ACCIDENTS
    if accident != "flipped byte" or KINDS[kind].telling_byte
]


@pytest.mark.timeout(300)
@pytest.mark.parametrize(("kind", "accident"), CASES)
def test_every_use_gives_right_data_or_a_clear_message(bench, kind, accident, record_property):
    found = verdicts(bench, KINDS[kind], accident)
    record_property("verdicts", " ".join(verdict.word for verdict in found.values()))
    bad = {use: verdict for use, verdict in found.items() if verdict.word not in GOOD}
    assert not bad, "\n".join(map(str, bad.items()))
    told = {use for use, verdict in found.items() if verdict.word == "clear"}
    assert "check" in told or "read" not in told, "check passes what cannot be read"
    assert told or accident == "missing" or accident.endswith("while open"), "nothing noticed the damage"
