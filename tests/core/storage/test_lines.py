"""JSON Lines, which is read a block at a time."""

import json
import tracemalloc

import pytest

from potato_core import CorruptDataError
from potato_core.storage import Source

VALUES = [{"task": "plier la serviette é 🥔"}, [1, 2], "a\u2028b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_any_encoding_and_line_ending(tmp_path, encoding, ending):
    lines = [json.dumps(value, ensure_ascii=False) for value in VALUES]
    (tmp_path / "a.jsonl").write_bytes(ending.join([*lines, "", "{"]).encode(encoding))
    values = Source(tmp_path).read_json_lines("a.jsonl")
    assert [next(values) for _ in VALUES] == VALUES
    with pytest.raises(CorruptDataError, match="invalid JSON on line 5"):
        next(values)


def test_a_file_cut_inside_a_character(tmp_path):
    (tmp_path / "a.jsonl").write_bytes('"one"\n"é'.encode()[:-1])
    with pytest.raises(CorruptDataError, match="a.jsonl is not UTF-8 or UTF-16 text"):
        list(Source(tmp_path).read_json_lines("a.jsonl"))


def test_the_file_is_never_held_whole(tmp_path):
    (tmp_path / "a.jsonl").write_text(f'"{"x" * 4000}"\n' * 2000)
    tracemalloc.start()
    try:
        assert sum(map(len, Source(tmp_path).read_json_lines("a.jsonl"))) == 8_000_000
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
