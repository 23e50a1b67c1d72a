"""The expressions of `where`, which are parsed here and never given to Python."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from potato_core.model.errors import OptionError
from potato_core.model.indexing import Array

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w./-]))
    |(?P<text>'(?:[^']|'')*'|"(?:[^"]|"")*")|(?P<quoted>`(?:[^`]|``)+`)
    |(?P<name>\w[\w./-]*)|(?P<sign><=|>=|==|!=|<>|[=<>(),])|(?P<other>\S))""",
    re.VERBOSE,
)
_KEYWORDS = ("and", "or", "not", "in", "is", "contains")
_CONSTANTS = {"true": True, "false": False, "null": None}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
# The cells of these columns are lists, joined by commas. Such a cell equals each of its items.
_LISTS = ("split", "findings")
_MOST_NESTED = 50
_EXAMPLE = "success and (length > 50 or task contains 'cup')"

_Columns: TypeAlias = Mapping[str, Array]
_Test: TypeAlias = Callable[[_Columns], Array]


class _Token(NamedTuple):
    kind: str
    value: Any
    start: int


class Expression:
    """A condition on the rows of a table. A missing value equals nothing, so `not` always gives the other rows.

    >>> Expression("size > 1 and who != 'bo'").mask({"size": np.array([1, 2]), "who": np.array(["ann", None])})
    array([False,  True])
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise OptionError(f'where takes an expression such as "{_EXAMPLE}". For a function, use filter.')
        self.text = text
        #: The columns that it names, as they were written.
        self.names: list[str] = []
        self._tokens, self._place = [*_tokens(text), _Token("end", None, len(text))], 0
        self._test = self._any(0)
        self._expect("end", "and, or, or the end")
        if not self.names:
            raise OptionError(f"the expression {text!r} names no column. Write one such as: {_EXAMPLE}")

    def mask(self, columns: _Columns) -> Array:
        """Which rows fit. `columns` has a column for each of `names`."""
        return self._test(columns)

    def _any(self, depth: int) -> _Test:
        tests = [self._all(depth)]
        while self._take("or"):
            tests.append(self._all(depth))
        return lambda columns: np.logical_or.reduce([test(columns) for test in tests])

    def _all(self, depth: int) -> _Test:
        tests = [self._condition(depth)]
        while self._take("and"):
            tests.append(self._condition(depth))
        return lambda columns: np.logical_and.reduce([test(columns) for test in tests])

    def _condition(self, depth: int) -> _Test:
        if depth > _MOST_NESTED:
            raise OptionError(f"the expression is nested more than {_MOST_NESTED} deep. Simplify it.")
        if self._take("not"):
            return _negated(self._condition(depth + 1))
        if self._take("("):
            test = self._any(depth + 1)
            self._expect(")", "a closing parenthesis")
            return test
        return self._comparison(self._operand())

    def _comparison(self, left: _Token) -> _Test:
        if self._take("is"):
            is_negated = self._take("not")
            test = _comparing(left, "=", self._expect("value", "null, true or false"))
        elif sign := next((one for one in ("=", "==", "!=", "<>", *_ORDERS) if self._take(one)), None):
            is_negated = sign in ("!=", "<>")
            test = _comparing(left, sign if sign in _ORDERS else "=", self._operand())
        else:
            is_negated = self._take("not")
            if self._take("contains"):
                test = _comparing(left, "contains", self._operand())
            elif self._take("in"):
                test = self._membership(left)
            elif is_negated or left.kind != "name":
                raise self._error("in or contains" if is_negated else "a comparison")
            else:
                return lambda columns: np.array([_is_true(one) for one in _cells(columns[left.value])], bool)
        return _negated(test) if is_negated else test

    def _membership(self, left: _Token) -> _Test:
        self._expect("(", "a list in parentheses")
        tests: list[_Test] = []
        while not tests or self._take(","):
            tests.append(_comparing(left, "=", self._expect("value", "a number or a text in quotes")))
        self._expect(")", "a comma or a closing parenthesis")
        return lambda columns: np.logical_or.reduce([test(columns) for test in tests])

    def _operand(self) -> _Token:
        token = self._tokens[self._place]
        if self._take("name"):
            self.names += [] if token.value in self.names else [token.value]
            return token
        return self._expect("value", "a column, a number or a text in quotes")

    def _take(self, kind: str) -> bool:
        is_next = self._tokens[self._place].kind == kind
        self._place += is_next
        return is_next

    def _expect(self, kind: str, wanted: str) -> _Token:
        if not self._take(kind):
            raise self._error(wanted)
        return self._tokens[self._place - 1]

    def _error(self, wanted: str) -> OptionError:
        rest = self.text[self._tokens[self._place].start :]
        seen = f"has {rest[:30]!r}" if rest else "ends"
        return OptionError(f"the expression {self.text!r} {seen} where it needs {wanted}. An example: {_EXAMPLE}")


def _tokens(text: str) -> Iterator[_Token]:
    for found in _TOKEN.finditer(text.rstrip()):
        kind = str(found.lastgroup)
        word, start = found[kind], found.start(kind)
        if kind == "number":
            yield _Token("value", _number(word), start)
        elif kind in ("text", "quoted"):
            yield _Token("value" if kind == "text" else "name", word[1:-1].replace(2 * word[0], word[0]), start)
        elif word.lower() in _CONSTANTS:
            yield _Token("value", _CONSTANTS[word.lower()], start)
        else:
            yield _Token(word.lower() if kind == "sign" or word.lower() in _KEYWORDS else kind, word, start)


def _negated(test: _Test) -> _Test:
    return lambda columns: ~test(columns)


def _comparing(left: _Token, sign: str, right: _Token) -> _Test:
    if left.kind == right.kind == "value":
        raise OptionError(
            f"{left.value!r} and {right.value!r} are both values, and one side must be a column. "
            "Put a column's name in `backticks` if it needs quoting."
        )

    def test(columns: _Columns) -> Array:
        count = len(columns[(left if left.kind == "name" else right).value])
        sides = [_cells(columns[one.value]) if one.kind == "name" else [one.value] * count for one in (left, right)]
        if sign == "=" and None in (left.value, right.value):
            return np.array([one in (None, "") for one in sides[left.value is None]], bool)
        compare = _holds if sign == "=" and left.kind == "name" and left.value in _LISTS else _compared
        results = [None if None in pair else compare(sign, *pair) for pair in zip(*sides, strict=True)]
        if NotImplemented in results and True not in results and False not in results:
            one, other = (side[results.index(NotImplemented)] for side in sides)
            raise OptionError(
                f"{left.value} {sign} {right.value!r} compares {one!r} with {other!r}. "
                "Give a text in quotes, and a number without."
            )
        return np.array([result is True for result in results], bool)

    return test


def _cells(column: Array) -> Sequence[Any]:
    """With None for NaN."""
    return [one if one == one else None for one in column.tolist()]


def _holds(sign: str, items: Any, item: Any) -> Any:
    return items == item or item in items.split(",") if isinstance(item, str) else NotImplemented


def _compared(sign: str, one: Any, other: Any) -> Any:
    """NotImplemented if they cannot be compared. A text that spells a number or a truth value counts as that."""
    if sign == "contains":
        return str(other).casefold() in str(one).casefold()
    if isinstance(one, str) != isinstance(other, str):
        one, other = _number(one), _number(other)
        if one is None or other is None:
            return NotImplemented
    # An attribute that was stored as float32 is not quite the number that was typed.
    if isinstance(one, float) and isinstance(other, float) and abs(other) < 1e38 and one == float(np.float32(other)):
        one = other
    return _ORDERS.get(sign, operator.eq)(one, other)


def _number(value: Any) -> float | None:
    if not isinstance(value, str):
        return value
    for kind in (int, float):
        with suppress(ValueError):
            return kind(value)
    return _TRUTHS.get(value.lower())


def _is_true(value: Any) -> bool:
    return bool(value) and _number(value) != 0
