from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from scipy import stats

import stanwrap as sw
from stanwrap.dependent.noted import Multiverse, Sequential, noted
from stanwrap.inference.posterior import Posterior
from stanwrap.language.build import build_model
from stanwrap.model.prior_density import draw_prior
from stanwrap.report import predictive_check
from stanwrap.report.export import png
from stanwrap.report.plots import data, density, estimates, predictive

NORMAL = stats.norm.ppf(np.linspace(0, 1, 4001)[1:-1])


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_the_curve_is_the_density_and_the_shade_is_the_hpdi():
    draws = stats.gamma(4).ppf(stats.norm.cdf(NORMAL))
    [ax] = sw.plot_density(draws, 0.8).axes
    x, height = ax.lines[0].get_data()
    assert height[x > 1] == pytest.approx(stats.gamma(4).pdf(x[x > 1]), abs=0.01)
    shaded = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert (shaded.min(), shaded.max()) == pytest.approx(sw.hpdi(draws, 0.8))


def test_labels_stay_text():
    names = ["_first", r"$\nonsense^$", r"\$5 or $6"]
    figure = sw.plot_density({name: NORMAL + k for k, name in enumerate(names)}, label="$a^$")
    assert png(figure).startswith(b"\x89PNG")  # bad mathematics would raise here
    texts = [text.get_text().replace(r"\$", "$") for text in figure.legends[0].get_texts()]
    assert [text.partition(":")[0] for text in texts] == names


def test_each_subjects_line_joins_their_own_means():
    frame = pd.DataFrame({"who": list("bbbaaac"), "when": list("yxxxyyy")})
    y = [5, 1, 2, 10, 20, 40, 7]
    [ax] = data.plot_data(frame, y, outcome="y", by=["when"], subject="who").axes
    lines = [line.tolist() for line in ax.collections[0].get_segments()]
    assert lines == [[[0, 10], [1, 30]], [[0, 1.5], [1, 5]]]
    assert list(ax.lines[-1].get_ydata()) == [5.75, 14]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["x", "y"]


def test_means_of_three_factors_land_in_their_own_panel_and_colour():
    index = pd.MultiIndex.from_product([["b", "a"], ["u", "v"], ["p", "q"]], names=list("XYZ"))
    means = np.arange(8.0)
    table = pd.DataFrame({"mean": means, "lower": means - 1, "upper": means + 1}, index)
    figure = estimates.plot_means(table)
    drawn = {ax.get_title(): [list(own.get_ydata()) for own in ax.lines] for ax in figure.axes}
    assert drawn == {"Z: p": [[0, 4], [2, 6]], "Z: q": [[1, 5], [3, 7]]}
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["b", "a"]


def test_long_labels_do_not_flatten_the_panels():
    long = [f"a condition with a name that goes on and on, number {k}" for k in range(3)]
    frame = pd.MultiIndex.from_product([range(250), long, long], names=list("sab")).to_frame()
    y = np.random.default_rng(1).normal(size=len(frame))
    figure = data.plot_data(frame, y, outcome=long[0], by=["a", "b"], subject="s")
    figure.draw_without_rendering()
    assert all(ax.get_position().height * figure.get_figheight() > 1.5 for ax in figure.axes)


@pytest.mark.parametrize(
    ("columns", "expected"), [(["elpd_diff", "dse"], -6.0), (["dWAIC", "dSE"], 6.0)]
)
def test_a_comparison_shows_each_gap_with_its_error(columns, expected):
    table = pd.DataFrame([[0, 0], [expected, 2.0]], ["best", "other"], columns)
    [ax] = sw.plot_comparison(table).axes
    assert list(ax.collections[1].get_segments()[1][:, 0]) == [expected - 4, expected + 4]


def test_the_robustness_plot_has_the_jzs_bayes_factors(sleep):
    [ax] = sleep.plot_robustness([0.5, 1, 2]).axes
    expected = [sw.jzs_bayes_factor(4.062128, 10, scale=w * 0.5**0.5).bf10 for w in (0.5, 1, 2)]
    assert 10 ** ax.lines[0].get_ydata() == pytest.approx(expected, rel=1e-4)


def test_the_prior_is_drawn_from_its_own_density(sleep):
    [ax] = sleep.fit.plot_prior_posterior("Intercept").axes
    x, height = ax.lines[1].get_data()
    assert height == pytest.approx(
        stats.norm.pdf(x, *sleep.fit.posterior.model.priors["Intercept"].arguments)
    )


def test_the_specification_curve_sets_each_path_above_its_choices():
    table = pd.DataFrame(
        {"cut": ["none", "rt < 2"] * 2, "family": [*"aabb"], "mean": [3, 1, np.nan, 2]}
    ).assign(conclusion=["evidence for", "inconclusive", "no verdict", "evidence for"])
    table = table.assign(lower=table["mean"] - 1, upper=table["mean"] + 1)
    table = noted(table, [], Multiverse("rt: b - a", 0.9, ("cut", "family")))
    top, bottom = sw.plot_multiverse(table.sort_values("cut").sort_index()).axes
    assert [line.get_xydata().tolist() for line in top.lines[:2]] == [[[2, 2], [3, 3]], [[1, 1]]]
    names = [label.get_text() for label in bottom.get_yticklabels()]
    marked = [line.get_xydata() for line in bottom.lines if line.get_marker() != "None"]
    assert sorted((x, names[int(y)]) for points in marked for x, y in points) == [
        (1, "cut: rt < 2"),
        (1, "family: a"),
        (2, "cut: rt < 2"),
        (2, "family: b"),
        (3, "cut: none"),
        (3, "family: a"),
    ]


def test_the_sequential_plot_is_in_powers_of_ten():
    table = pd.DataFrame({"log_bf10": np.log([0.1, 1000])}, pd.Index([5, 9], name="subjects"))
    table = noted(table, [], Sequential("group"))
    assert sw.plot_sequential(table).axes[0].lines[0].get_xydata().ravel() == pytest.approx(
        [5, -1, 9, 3]
    )


def test_a_stuck_chain_shows_in_the_ranks(sleep):
    posterior = sleep.fit.posterior
    values = posterior.values.copy()
    values[: len(values) // 4] += 100
    ranks = (
        sw.Fit(replace(posterior, values=values, method="nuts", chains=4))
        .plot_chains("Intercept")
        .axes[1]
    )
    # The first chain has none of the lowest three quarters of the ranks.
    assert min(line.get_ydata().min() for line in ranks.lines) == pytest.approx(-0.75, abs=0.02)


@pytest.mark.parametrize(
    ("family", "outcomes", "bars"),
    [
        ("ordinal", [0, 0, 0, 2, 5, 5], {"0": 3, "2": 1, "5": 2}),
        ("ordinal", pd.Categorical(list("zzzaab"), list("zba"), True), {"z": 3, "b": 1, "a": 2}),
        ("bernoulli", ["no", "yes", "yes", "yes", "yes", "no"], {"no": 2, "yes": 4}),
        ("bernoulli", [0, 1, 1, 1, 1, 0], {"0": 2, "1": 4}),
        ("poisson", [0, 0, 1, 1, 1, 2], {"0": 2, "1": 3, "2": 1}),
        ("ordered_beta", [0, 0, 3, 10, 10, 9], {"0": 2, "2-4": 1, "8-10": 1, "10": 2}),
    ],
)
def test_a_discrete_outcome_is_checked_in_bars(family, outcomes, bars):
    bounds = (0, 10) if family == "ordered_beta" else None
    priors = {"Intercept": "dnorm(0, 0.1)"} if family == "poisson" else None
    table = {"y": outcomes, "x": np.arange(6.0)}
    text = "y ~ x" if family == "ordinal" else "y ~ 1"
    model = build_model(text, table, family=family, bounds=bounds, priors=priors)
    values = draw_prior(model, 400, np.random.default_rng(1))
    replicas = predictive_check.replicate(
        Posterior(model, "prior", "laplace", 1, "", {}, values), ()
    )
    [ax] = predictive.plot_predictive(replicas).axes
    drawn = zip(ax.get_xticklabels(), ax.patches, strict=True)
    assert {
        n.get_text(): round(6 * bar.get_height()) for n, bar in drawn if bar.get_height()
    } == bars
    assert ax.lines[0].get_ydata().sum() == pytest.approx(1)


RESULT_PLOTS = [
    "data",
    "means",
    "contrasts",
    "posterior",
    "predictive",
    "robustness",
    "raincloud",
    "residuals",
]


@pytest.mark.parametrize("name", RESULT_PLOTS)
def test_a_plot_opens_one_figure_or_draws_in_the_users(sleep, name):
    plot = getattr(sleep, f"plot_{name}")
    assert plot() is plt.gcf()
    own, (left, right) = plt.subplots(1, 2)
    size = list(own.get_size_inches())
    assert plot(ax=right) is own
    assert len(plt.get_fignums()) == 2
    assert list(own.get_size_inches()) == size
    assert not left.has_data() and all(ax.has_data() for ax in own.axes[1:])


def test_a_notebook_shows_a_figure_once(monkeypatch):
    figure = sw.plot_density(NORMAL)
    monkeypatch.setattr(matplotlib, "get_backend", lambda: "inline")
    figure._repr_mimebundle_(include=None, exclude=None)
    assert plt.get_fignums() == []  # so the end of the cell has nothing left to show


def test_threads_draw_the_same_bytes_and_leave_no_trace():
    before = dict(matplotlib.rcParams)
    with ThreadPoolExecutor(4) as pool:
        images = set(pool.map(lambda _: png(density.plot_density(NORMAL), 50), range(6)))
    assert len(images) == 1
    assert plt.get_fignums() == [] and dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.plot_posterior("sigm"), "Did you mean 'sigma"),
        (lambda fit: fit.plot_data("grup"), "Did you mean 'group'"),
        (lambda fit: fit.plot_predictive("extra"), "panels is over the limit"),
        (lambda fit: fit.plot_means("group", ax=Figure()), "one matplotlib Axes"),
        (lambda fit: sw.Fit(replace(fit.posterior, method="quap")).plot_chains(), "Only NUTS"),
        (lambda fit: sw.plot_comparison(fit.summary()), "compare"),
        (lambda fit: sw.plot_density([1.0, np.nan]), "finite"),
    ],
)
def test_a_mistake_is_named_and_opens_no_figure(sleep, call, message):
    with pytest.raises(sw.StanwrapError, match=message):
        call(sleep.fit)
    assert plt.get_fignums() == []
