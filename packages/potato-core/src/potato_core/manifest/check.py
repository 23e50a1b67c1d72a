"""What `potato check` asks of a description that `potato init` wrote."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from potato_core.manifest.locations import DATASET_FILE
from potato_core.plugins.checking import Finding, Rules


class GuessRules(Rules):
    codes: ClassVar[Mapping[str, str]] = {"guess-unconfirmed": "`potato init` guessed it, and nobody has confirmed it."}

    def __init__(self, url: str, guesses: Sequence[str]) -> None:
        self._url = url
        self._guesses = guesses

    def dataset(self) -> Iterator[Finding]:
        for guess in self._guesses:
            message = f'{guess} Once it is right, remove this line from "confirm" in {DATASET_FILE}.'
            yield Finding("guess-unconfirmed", "warning", message, file=self._url)
