import pytest

from tools.fuzz.parsers import FORMATS, fuzz


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_gets_a_clean_answer(name):
    outcomes = {number: outcome for number, _, outcome in fuzz(name, range(100))}
    assert {n: what for n, what in outcomes.items() if what not in ("accepted", "refused")} == {}
    assert "refused" in outcomes.values()
    # Or else the samples are bad to begin with. No change to a program escapes its checksum.
    assert ("accepted" in outcomes.values()) == (name != "gem")
