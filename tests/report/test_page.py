import hashlib
import math
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import stanwrap as sw
from stanwrap.cli.main import main
from stanwrap.dependent.analysis import Analysis
from stanwrap.dependent.hypothesis import Hypothesis
from stanwrap.errors import StanError
from stanwrap.report.page import blocks, sentences
from stanwrap.report.page.findings import Findings
from stanwrap.resources import EXAMPLE_DATA

ORDER = [
    "Answer",
    "Design and exclusions",
    "Model and priors",
    "Checks",
    "Estimates",
    "Evidence",
    "Sensitivity",
    "Results paragraph",
    "Reproducibility",
]


@pytest.fixture(scope="module")
def sleep_page(sleep, page_of):
    return page_of(sleep)


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr(blocks, "png", lambda figure: b"")


def test_the_report_of_students_data(sleep, sleep_page):
    """The figures are those of R's t.test and BayesFactor's ttestBF."""
    assert list(sleep_page.sections) == ORDER
    assert "strong evidence for an effect of group, BF10 = 17.3" in sleep_page["Answer"]
    assert "t(9) = 4.06, p = .003" in sleep_page["Results paragraph"]
    assert "0.70 to 2.46" in sleep_page["Evidence"]
    assert ".945" in sleep_page["Evidence"]  # 17.26 / 18.26
    assert "synthetic" not in sleep_page.source and "Problem" not in sleep_page["Answer"]
    assert sleep.fit.stan_code in sleep_page.sections["Reproducibility"]
    rows = sleep.fit.posterior.model.data[["ID", "extra", "group"]].itertuples(index=False)
    text = "ID,extra,group\n" + "".join(f"{who},{y},{group}\n" for who, y, group in rows)
    assert hashlib.sha256(text.encode()).hexdigest() in sleep_page["Reproducibility"]


def test_the_command_writes_the_same_bytes_from_a_thread(sleep_page, tmp_path, capsys):
    before = dict(matplotlib.rcParams), plt.get_fignums()
    design = ["--outcome", "extra", "--subject", "ID", "--within", "group", "--seed", "1"]
    path = tmp_path / "out.html"
    with ThreadPoolExecutor(1) as pool:
        arguments = ["test", str(EXAMPLE_DATA / "sleep.csv"), *design, "--report", str(path)]
        assert not pool.submit(main, arguments).result()
    assert path.read_bytes() == sleep_page.path.read_bytes()
    assert "17.3" in capsys.readouterr().out
    assert (dict(matplotlib.rcParams), plt.get_fignums()) == before


def test_the_page_needs_nothing_else_and_gives_nothing_away(hostile_page, hostile_labels):
    images = hostile_page.all("img")
    assert images and all(own["src"].startswith("data:image/png") and own["alt"] for own in images)
    assert all(own["href"].startswith("#") for own in hostile_page.all("a"))
    assert not hostile_page.all("script")
    for secret in ("private-folder", "someone@", "person-", os.getcwd(), "http"):
        assert secret not in "".join(hostile_page.sections.values())
    for title in ("Answer", "Estimates", "Results paragraph"):
        assert all(level in hostile_page[title] for level in hostile_labels["levels"])


def test_exclusions_misfit_and_individuals_are_reported(hostile_page):
    assert "1 row left out" in hostile_page["Design and exclusions"]
    assert "We excluded 1 observation " in hostile_page["Results paragraph"]
    assert "does not reproduce the data's skew" in hostile_page["Answer"]
    assert "does not establish" in hostile_page["Individual differences"]  # there is no effect
    assert "Reliability" in hostile_page["Individual differences"]


@pytest.fixture(scope="module")
def findings(sleep):
    return Findings.of(sleep.analysis, 0.89)


@pytest.mark.parametrize(
    ("log_bf10", "error", "expected"),
    [
        (math.log(2.9), 0, "inconclusive, BF10 = 2.90: the data neither establish nor rule out"),
        (math.log(0.35), 0, "inconclusive, BF10 = 0.350"),
        (math.log(3.1), 0, "moderate evidence for an effect of group"),
        (
            math.log(0.05),
            0,
            "strong evidence against an effect of group, BF10 = 0.0500 (BF01 = 20.0)",
        ),
        (
            1000 * math.log(10),
            0,
            "extreme evidence for an effect of group, BF10 = 1.0 \u00d7 10¹⁰⁰⁰",
        ),
        (math.log(50), 5, "could not be estimated well"),
        (math.nan, math.nan, "could not be estimated well"),
    ],
)
def test_the_words_follow_the_bayes_factor(findings, log_bf10, error, expected):
    table = pd.DataFrame({"log_bf10": [log_bf10], "error": [error]}, ["group"])
    text = sentences.results_paragraph(replace(findings, bayes_factors=table)).striptags()
    assert expected in text.replace("\xa0", " ")
    assert ("There was" in text) == (" evidence " in expected)
    assert "significant" not in text


def test_a_one_sided_test_names_its_side(sleep):
    analysis = replace(sleep.analysis, hypothesis=Hypothesis(None, "less", directed=("group",)))
    text = sentences.results_paragraph(Findings.of(analysis, 0.95)).striptags()
    assert "evidence against the one-sided hypothesis on group (2 < 1)" in text
    assert "95% HPDI" in text and "two-sided classical test" in text


def test_a_verdict_that_turns_on_the_prior_says_so(findings):
    table = findings.sensitivity
    weaker = table.assign(log_bf10=table["log_bf10"] - math.log(5))  # from 2.5 to 3.7
    assert "depends on the prior" not in sentences.results_paragraph(findings)
    assert "depends on the prior" in sentences.results_paragraph(
        replace(findings, sensitivity=weaker)
    )


def test_an_open_question_gets_a_plan_unless_one_was_made(page_of, no_pictures):
    data = sw.example("sleep")
    data["extra"] -= 0.8 * (data["group"] == 2)
    result = sw.dependent_test(data, outcome="extra", subject="ID", within="group", seed=1)
    page = page_of(result)
    assert "inconclusive" in page["Answer"]
    assert "leave the question open" in page["Planning the next study"]
    plan = result.plan([37], studies=200, workers=1)
    text = page_of(pickle.loads(pickle.dumps(result)))["Planning the next study"]
    assert f"37: 1{plan['compelling'].iloc[0]:.3f}" in text


def test_what_cannot_be_computed_says_why(page_of, monkeypatch, no_pictures):
    names = ["ID", "shape", "color"]
    data = pd.MultiIndex.from_product([range(40), [*"ab"], [*"xy"]], names=names).to_frame(
        index=False
    )
    rng = np.random.default_rng(1)
    data["y"] = rng.normal(0, 2, 40)[data["ID"]] + rng.normal(size=len(data))
    for factor in names[1:]:
        data["y"] += rng.normal(0, 3, 40)[data["ID"]] * pd.factorize(data[factor])[0]
    incomplete = data[data.index % 4 != data["ID"] % 4]
    result = sw.dependent_test(incomplete, outcome="y", subject="ID", within=names[1:], seed=1)
    monkeypatch.setattr(Analysis, "problems", [])

    def fail(*_):
        raise StanError("See /home/someone/compile.log")

    monkeypatch.setattr(Analysis, "bayes_factors", fail)
    with pytest.warns(sw.StanwrapWarning, match="compile.log"):
        page = page_of(result)
    assert list(page.sections) == ORDER and "/home/someone" not in page.source
    assert "needs subjects with data in every condition" in page["Evidence"]
    assert "No Bayes factor is available for an interaction of shape and color" in page["Answer"]
    assert "Simple effects" in page["Estimates"]


def test_a_fits_report_has_its_problems_beside_the_answer(page_of, no_pictures):
    model = "Time ~ dnorm(mu, 20)\nmu <- a + b*IsWeapon\na ~ dnorm(400, 100)\nb ~ dnorm(30, 3)"
    fit = sw.fit(model, sw.example("weapon_prime"), seed=1, name="tight")
    fit = sw.Fit(replace(fit.posterior, problems=("The chains <disagree>.",)))
    scores = pd.DataFrame({"elpd_diff": [0, -7.25], "dse": [0, 2.0]}, ["tight", "rival"])
    page = page_of(fit, comparison=scores)
    assert list(page.sections) == ORDER
    assert "Problem: The chains <disagree>." in page["Answer"] and "synthetic" in page["Answer"]
    assert "provisional" in page["Results paragraph"] and "synthetic" in page["Results paragraph"]
    assert "Weapon - Neutral" in page["Estimates"]
    assert "rival-7.25" in page["Evidence"]
    assert "b move with the priors" in page["Sensitivity"]


def test_a_report_never_costs_a_file(sleep, tmp_path, monkeypatch, no_pictures):
    for name in ("data.csv", "old.html"):
        (tmp_path / name).write_text("kept")
    with pytest.raises(sw.StanwrapError, match="would replace"):
        sleep.report(tmp_path / "data.csv")
    with pytest.raises(sw.StanwrapError, match="no folder"):
        sleep.report(tmp_path / "missing" / "new.html")

    def disk_is_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(sw.StanwrapError, match="No space left"):
        sleep.report(tmp_path / "old.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept", "kept"]


def test_the_files_of_a_glob_are_named_without_their_folder(tmp_path, page_of, no_pictures):
    (folder := tmp_path / "Ann's R&D").mkdir()
    data = sw.example("sleep")
    data[:10].to_csv(folder / "a.csv", index=False)
    data[10:].drop(columns="ID").to_csv(folder / "b.csv", index=False)
    with pytest.warns(sw.StanwrapWarning, match="b.csv has no column"):
        fit = sw.fit("extra ~ 1", folder / "*.csv", seed=1)
    text = page_of(fit)["Design and exclusions"]
    assert "b.csv has no column" in text and "Ann" not in text
