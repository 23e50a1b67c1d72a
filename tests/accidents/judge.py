"""Deciding whether a use of a damaged dataset went well."""

import re
import traceback
import warnings
from typing import NamedTuple

import potato_core as potato
from tests.accidents.uses import USES, Refusal

_VERBS = (
    "check|choose|copy|correct|download|export|fill|finish|free|give|make|name|open|raise|remove|run|save|set|use|wait"
)
_NEXT_STEP = re.compile(rf"(?:\. |\n|: |\bif [^.]*, )(?:{_VERBS}) ", re.I)
_JARGON = re.compile(r"Traceback|\b[A-Z]\w+Error\b|unexpected [A-Z]|\[Errno|<class ")
GOOD = ("right", "clear")


class Outcome(NamedTuple):
    values: dict
    refusals: list[str]
    warnings: list[str]
    crash: str | None


class Verdict(NamedTuple):
    """`word` is right, clear, obscure, silent or crash."""

    word: str
    why: str = ""


def observe(use, subject):
    values, refusals, crash = {}, [], None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            for what, value in use(subject):
                if isinstance(value, Refusal):
                    refusals.append(value.message)
                elif value is not None:
                    values[what] = value
        except potato.PotatoError as error:
            refusals.append(str(error))
        except Exception:
            crash = traceback.format_exc(limit=-4)
    told = [str(one.message) for one in caught if issubclass(one.category, potato.PotatoWarning)]
    return Outcome(values, refusals, told, crash)


def observe_all(subject):
    return {name: observe(use, subject) for name, use in USES.items()}


def lacks(message, file, fault):
    """What a message fails to say."""
    tests = {
        "the file": all(part in message for part in file.split("/")),
        "the fault": re.search(fault, message),
        "a next step": _NEXT_STEP.search(message),
    }
    return [what for what, is_there in tests.items() if not is_there] + ["plain words"] * bool(_JARGON.search(message))


def judge(found, truths, file, fault, is_dispensable=False):
    """All values must be those of one of `truths`. Each refusal, and any loss, needs a message that lacks nothing.

    Without a file that `is_dispensable`, values may differ, so long as a warning says so.
    """
    if found.crash:
        return Verdict("crash", found.crash)
    truth = min(truths, key=lambda one: (len(_wrong(found, one)), one.warnings != found.warnings))
    told = [message for message in found.warnings if message not in truth.warnings]
    if (wrong := _wrong(found, truth)) and not (is_dispensable and told):
        what = wrong[0]
        return Verdict("silent", f"{what} is {found.values[what]!r:.400}, not {truth.values.get(what)!r:.400}")
    for message in found.refusals + told:
        if lacking := lacks(message, file, fault):
            return Verdict("obscure", f"it lacks {' and '.join(lacking)}: {message}")
    if found.refusals or told:
        return Verdict("clear")
    lost = [what for what in truth.values if what not in found.values]
    return Verdict("silent", f"it leaves out {lost}") if lost else Verdict("right")


def _wrong(found, truth):
    return [what for what, value in found.values.items() if truth.values.get(what) != value]
