import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import stanwrap as sw
from stanwrap.report.plots.response_times import QUANTILES, _quantiles


@pytest.fixture(scope="module")
def trials():
    """Synthetic lognormal times, 20% slower in b: an effect that grows with the time."""
    rng = np.random.default_rng(1)
    data = pd.MultiIndex.from_product([range(30), [*"ab"], range(60)], names=["id", "c", "trial"])
    data = data.to_frame(index=False)
    logs = rng.normal(6.2, 0.1, 30)[data["id"]] + rng.normal(0, 0.3, len(data))
    return data.assign(rt=np.exp(logs) * np.where(data["c"] == "b", 1.2, 1))


@pytest.fixture(scope="module")
def results(trials):
    design = {"outcome": "rt", "subject": "id", "within": "c", "seed": 1}
    return {f: sw.dependent_test(trials, family=f, **design) for f in ("gaussian", "lognormal")}


def averaged(trials):
    return trials.groupby(["c", "id"])["rt"].quantile(QUANTILES).groupby(level=[0, 2]).mean()


def in_band(ax):
    x, y = ax.lines[0].get_data()
    corners = ax.collections[0].get_paths()[0].vertices
    ends = [corners[np.isclose(corners[:, 0], at), 1] for at in x]
    return [side.min() <= value <= side.max() for side, value in zip(ends, y, strict=True)]


def test_quantiles_skip_the_trials_of_the_other_response():
    times = np.random.default_rng(1).exponential(size=(6, 9))
    times[np.triu_indices(6, 3, 9)] = np.nan
    assert _quantiles(times) == pytest.approx(np.nanquantile(times, QUANTILES, axis=1).T)
    assert np.isnan(_quantiles(np.full((1, 4), np.nan))).all()


def test_the_lines_are_the_mean_of_subjects_quantiles(results, trials):
    results["lognormal"].plot_quantiles(ax=(ax := Figure().subplots()))
    drawn = np.concatenate([line.get_ydata() for line in ax.lines])
    assert drawn == pytest.approx(averaged(trials).to_numpy())


def test_a_delta_plot_has_the_differences_of_quantiles(results, trials):
    results["lognormal"].plot_delta(prob=0.98, ax=(ax := Figure().subplots()))
    expected, (x, y) = averaged(trials), ax.lines[0].get_data()
    assert x == pytest.approx((expected["a"] + expected["b"]).to_numpy() / 2)
    assert y == pytest.approx((expected["b"] - expected["a"]).to_numpy())
    assert all(in_band(ax))


def test_residuals_leave_the_band_under_the_wrong_family(results):
    shares = {}
    for family, result in results.items():
        ax = result.plot_residuals(ax=Figure().subplots()).axes[1]
        expected, observed = ax.lines[1].get_data()
        shares[family] = np.mean(np.abs(observed - expected) < 0.1)
    assert shares["gaussian"] < 0.7 and shares["lognormal"] > 0.95


def test_a_raincloud_has_each_subjects_mean(results, trials):
    results["gaussian"].plot_raincloud(ax=(ax := Figure().subplots()))
    rain = [line.get_ydata() for line in ax.lines if line.get_marker() == "."]
    assert np.ravel(rain) == pytest.approx(trials.groupby(["c", "id"])["rt"].mean().to_numpy())
