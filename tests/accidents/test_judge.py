"""The judge of the accident table can give every verdict."""

import pytest

import potato_core as potato
from tests.accidents.judge import Outcome, judge, observe

TRUTH = Outcome({"first": 1, "second": 2}, [], [], None)
NEWER = Outcome({"first": 3, "second": 4}, [], [], None)
CLEAR = "set/a.bin is empty. Copy it again."


@pytest.mark.parametrize(
    ("values", "refusals", "warnings", "word"),
    [
        (TRUTH.values, [], [], "right"),
        (NEWER.values, [], [], "right"),
        ({"first": 1}, [CLEAR], [], "clear"),
        ({"first": 1}, [], [CLEAR], "clear"),
        ({"first": 1}, [], [], "silent"),
        ({"first": 1, "second": 4}, [], [], "silent"),
        ({"first": 0}, [CLEAR], [CLEAR], "silent"),
        ({**TRUTH.values, "third": 0}, [], [], "silent"),
        ({}, ["set/b.bin is empty. Copy it again."], [], "obscure"),
        ({}, ["set/a.bin is wrong. Copy it again."], [], "obscure"),
        ({}, [CLEAR, "set/a.bin is empty."], [], "obscure"),
        ({}, [f"KeyError: {CLEAR}"], [], "obscure"),
    ],
)
def test_verdicts(values, refusals, warnings, word):
    assert judge(Outcome(values, refusals, warnings, None), [TRUTH, NEWER], "set/a.bin", "is empty").word == word


@pytest.mark.parametrize(("kind", "word"), [(potato.CorruptDataError, "clear"), (ValueError, "crash")])
def test_only_a_potato_error_is_a_refusal(kind, word):
    def use(subject):
        raise kind(CLEAR)

    assert judge(observe(use, None), [TRUTH], "set/a.bin", "is empty").word == word
