"""The parser for `where` expressions. They are never evaluated as Python."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from potato_core.model.errors import OptionError
from potato_core.model.indexing import Array
from potato_core.review.checks.codes import IMAGE_CODES
from potato_core.review.operators import ORDERS, are_among, are_true, cells_of, compared, number_in

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w./-]))
    |(?P<text>'(?:[^']|'')*'|"(?:[^"]|"")*")|(?P<quoted>`(?:[^`]|``)+`)
    |(?P<name>\w[\w./-]*)|(?P<sign><=|>=|==|!=|<>|[=<>(),])|(?P<other>\S))""",
    re.VERBOSE,
)
_KEYWORDS = ("and", "or", "not", "in", "is", "contains")
_CONSTANTS = {"true": True, "false": False, "null": None}
_MAX_NESTED = 50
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
        """A mask of the matching rows. `columns` has a column for each of `names`."""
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
        if depth > _MAX_NESTED:
            raise OptionError(f"the expression is nested more than {_MAX_NESTED} deep. Simplify it.")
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
            test = self._comparing(left, "=", self._expect("value", "null, true or false"))
        elif sign := next((one for one in ("=", "==", "!=", "<>", *ORDERS) if self._take(one)), None):
            is_negated = sign in ("!=", "<>")
            test = self._comparing(left, sign if sign in ORDERS else "=", self._operand())
        else:
            is_negated = self._take("not")
            if self._take("contains"):
                test = self._comparing(left, "contains", self._operand())
            elif left.kind == "name" and self._take("in"):
                test = self._among(left.value, self._list())
            elif is_negated or left.kind != "name":
                raise self._error("in or contains" if left.kind == "name" else "a comparison")
            else:
                return self._truth(left.value)
        return _negated(test) if is_negated else test

    def _list(self) -> list[Any]:
        self._expect("(", "a list in parentheses")
        values: list[Any] = []
        while not values or self._take(","):
            values.append(self._expect("value", "a number or a text in quotes").value)
        self._expect(")", "a comma or a closing parenthesis")
        return values

    def _truth(self, name: str) -> _Test:
        self._need(name)
        return lambda columns: are_true(name, cells_of(columns[name]))

    def _among(self, name: str, values: Sequence[Any]) -> _Test:
        if name != "findings":
            return lambda columns: are_among(name, cells_of(columns[name]), values)
        # Treat each code as a column of its own, so that its check is sure to run, and an unknown code is refused.
        tests = [self._truth(str(code)) if code else _negated(self._truth(name)) for code in values]
        return lambda columns: np.logical_or.reduce([test(columns) for test in tests])

    def _comparing(self, left: _Token, sign: str, right: _Token) -> _Test:
        if left.kind == right.kind == "value":
            raise OptionError(
                f"{left.value!r} and {right.value!r} are both values, and one side must be a column. "
                "Put a column's name in `backticks` if it needs quoting."
            )
        column, other = (left, right) if left.kind == "name" else (right, left)
        if sign == "=" and other.kind == "value":
            return self._among(column.value, [other.value])
        if sign == "contains" and left.value == "findings":
            for code in (code for code in IMAGE_CODES if str(right.value).casefold() in code):
                self._need(code)

        def test(columns: _Columns) -> Array:
            count = len(columns[column.value])
            sides = [
                cells_of(columns[one.value]) if one.kind == "name" else [one.value] * count for one in (left, right)
            ]
            return compared(f"{left.value} {sign} {right.value!r}", sign, *sides)

        return test

    def _need(self, name: str) -> None:
        self.names += [] if name in self.names else [name]

    def _operand(self) -> _Token:
        token = self._tokens[self._place]
        if self._take("name"):
            self._need(token.value)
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
            yield _Token("value", number_in(word), start)
        elif kind in ("text", "quoted"):
            yield _Token("value" if kind == "text" else "name", word[1:-1].replace(2 * word[0], word[0]), start)
        elif word.lower() in _CONSTANTS:
            yield _Token("value", _CONSTANTS[word.lower()], start)
        else:
            yield _Token(word.lower() if kind == "sign" or word.lower() in _KEYWORDS else kind, word, start)


def _negated(test: _Test) -> _Test:
    return lambda columns: ~test(columns)
