import pytest

import potato_core as potato
from tests.support.bag_corpus import assert_bag_matches, assert_records_match, bag_cases, conformance_cases
from tests.support.corpus import assert_matches, corpus_cases


@pytest.mark.parametrize(("relative", "expected"), corpus_cases())
def test_gives_the_measured_values(corpus, relative, expected):
    assert_matches(corpus / relative, expected, relative.partition("/")[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("relative", "expected"),
    [case for case in corpus_cases() if not case.values[1] or case.values[1].get("episode", {}).get("streams")],
)
def test_every_frame_decodes(corpus, relative, expected):
    for episode in potato.open(corpus / relative):
        for name in expected["episode"]["streams"]:
            assert sum(1 for _ in episode.streams.exact(name)) == episode.num_frames


@pytest.mark.parametrize(("relative", "expected"), bag_cases())
def test_a_bag_gives_the_measured_values(corpus, relative, expected):
    assert_bag_matches(corpus / relative, expected)


@pytest.mark.parametrize(("relative", "expected"), conformance_cases())
def test_an_mcap_conformance_file_gives_its_records(corpus, relative, expected):
    assert_records_match(corpus / relative, expected)
