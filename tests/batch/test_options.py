"""Python, the command line and the study file take the same arguments."""

import inspect

import pytest

import stanwrap as sw
from stanwrap.batch import options, schema
from stanwrap.cli.arguments import given
from stanwrap.cli.main import parse
from stanwrap.dependent.prepare import prepare


def arguments(function, *others):
    return set(inspect.signature(function).parameters) - set(others)


def names(keys):
    return {option.name for option in keys}


def test_every_argument_is_an_option():
    assert names(options.OF_DEPENDENT_TEST) == arguments(sw.dependent_test, "data")
    assert names(options.OF_FIT) == arguments(sw.fit, "data", "name")
    assert names(options.READING) == arguments(sw.read_data, "path", "missing")
    assert arguments(sw.dependent_test) <= set(schema.DesignSection.model_fields)
    contrasts = arguments(sw.Result.contrasts, "self", "prob")
    assert set(schema.ContrastOptions.model_fields) == contrasts


def test_the_command_and_the_study_file_read_each_form_alike():
    command = """
        test data.csv --outcome rt --within a b --against 0.5 --levels a=x,y --cells c1=x,u c2=y,u
        --missing -99 n/a --derive z=scale(rt) --where rt<2 --bounds 0 1 --trials 10 --draws 500
    """
    from_command = given(parse(command.split()), options.OF_DEPENDENT_TEST)
    expected = {
        "outcome": "rt",
        "within": ["a", "b"],
        "against": 0.5,
        "levels": {"a": ["x", "y"]},
        "cells": {"c1": ["x", "u"], "c2": ["y", "u"]},
        "missing": ["-99", "n/a"],
        "derive": {"z": "scale(rt)"},
        "where": ["rt<2"],
        "bounds": [0, 1],
        "trials": 10,
        "draws": 500,
    }
    assert from_command == expected
    assert schema.DesignSection(**expected).given(options.OF_DEPENDENT_TEST) == expected
    none = parse(["test", "data.csv", "--outcome", "rt", "--missing"])
    assert given(none, options.ROWS) == {"missing": []}


def test_a_count_may_be_written_as_in_r():
    command = parse(["test", "data.csv", "--outcome", "rt", "--draws", "1e3"])
    section = schema.DesignSection(outcome="rt", draws=1e3)
    analysis = prepare(sw.example("sleep"), outcome="extra", against=0, draws=1e3)
    assert list(map(repr, [command.draws, section.draws, analysis.fits.draws])) == ["1000"] * 3


def test_a_misspelt_argument_is_named():
    with pytest.raises(sw.StanwrapError, match=r"no argument 'covariate'.*'covariates'"):
        sw.dependent_test(sw.example("sleep"), outcome="extra", covariate="ID")
    with pytest.raises(sw.StanwrapError, match="outcome is needed"):
        sw.dependent_test(sw.example("sleep"), against=0)


@pytest.mark.parametrize(
    ("typed", "codes"),
    [
        ("--missing=[999]", ["999"]),
        ("--missing [-99, 'x']", ["-99", "x"]),
        ("--missing=c(8,9)", ["8", "9"]),
        ("--missing 8,9", ["8", "9"]),
        ("--missing=[]", []),
        ("--missing rt=0 rating=8,9", {"rt": ["0"], "rating": ["8", "9"]}),
    ],
)
def test_codes_as_people_type_them(typed, codes):
    command = parse(["test", "data.csv", "--outcome", "rt", *typed.split()])
    assert given(command, options.ROWS) == {"missing": codes}
