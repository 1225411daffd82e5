import pandas as pd
import pytest

from stanwrap.base.errors import DataError
from stanwrap.base.resources import EXAMPLE_DATA
from stanwrap.tables.examples import FILES, example, with_weapon_columns
from stanwrap.tables.levels import levels_of


@pytest.mark.parametrize("name", FILES)
def test_examples_hold_what_pandas_reads(name):
    frame, plain = example(name), pd.read_csv(EXAMPLE_DATA / FILES[name])
    pd.testing.assert_frame_equal(frame[list(plain)].astype(plain.dtypes), plain)
    assert frame.attrs.get("synthetic", False) == ("standin" in FILES[name])


def test_r_factors_are_categoricals_of_integers():
    cbpp = example("cbpp")
    assert list(cbpp.select_dtypes("category")) == ["herd", "period"]
    assert levels_of(cbpp["herd"]) == tuple(range(1, 16))


def test_derived_columns():
    own = with_weapon_columns({"prime": ["weapon", "neutral "]})
    assert own.to_numpy().tolist() == [["Weapon", 1, 1], ["Neutral", 0, 2]]
    pens = example("facial_feedback")
    assert pens[["PenInTeeth", "PenInLips", "NoPen"]].idxmax(axis=1).equals(pens["Condition"])
    with pytest.raises(DataError, match="but has Gun"):
        with_weapon_columns({"Prime": ["Gun", "Neutral"]})


def test_an_unknown_example():
    with pytest.raises(DataError, match="Did you mean 'stroop'"):
        example("strop")
