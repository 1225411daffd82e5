"""The diffusion model against long series, quadrature and a random walk."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, stats

import stanwrap as sw
from stanwrap.engines.joint.centring import centred_engine
from stanwrap.families import FAMILIES
from stanwrap.language.build import build_model
from stanwrap.model.links import Linked
from stanwrap.model.predictors import arguments_of

WIENER = FAMILIES["wiener"]
USUAL = dict(drift=1.2, boundary=1.4, ndt=0.3, bias=0.5, lapse=0.0, unit=1.0, lapse_window=2.5)
USUAL["hasty_window"] = 0.6
SETTINGS = [
    {},
    dict(drift=-2.5, bias=0.8, boundary=2.2),
    dict(drift=0.0, bias=0.3, boundary=0.9),
    dict(drift=5.0, bias=0.1, lapse=0.2),
    dict(ndt=300.0, unit=1000.0, lapse=0.05, lapse_window=2500.0, hasty_window=700.0, bias=0.6),
]
each_setting = pytest.mark.parametrize("setting", SETTINGS, ids=str)


def arguments(**changes):
    values = USUAL | changes
    return {name: Linked("identity", np.atleast_2d(float(v))) for name, v in values.items()}


def density(y, response, **changes):
    y = np.atleast_1d(np.asarray(y, float))
    return np.exp(WIENER.log_density(y, arguments(response=response, **changes), None))[0]


def integral(function, start, setting):
    """Up to any time, with knots where the density turns."""
    values = USUAL | setting
    knots = [values["ndt"] + values["unit"] * t for t in (0, 0.02, 0.2, 1, 30, 300)]
    knots += [values["lapse_window"], values["hasty_window"]]
    knots = sorted({start, *(k for k in knots if k > start)})
    return sum(integrate.quad(lambda y: function(y).item(), a, b)[0] for a, b in pairwise(knots))


@pytest.mark.parametrize("bias", [0.05, 0.3, 0.5, 0.95])
@pytest.mark.parametrize("response", [0, 1])
def test_three_terms_are_as_good_as_a_hundred(bias, response):
    drift, boundary, ndt = USUAL["drift"], USUAL["boundary"], USUAL["ndt"]
    v, w = (-drift, 1 - bias) if response else (drift, bias)
    t = boundary**2 * np.append(np.geomspace(0.005, 2, 60), [0.2499, 0.2501])
    starts = boundary * (w + 2 * np.arange(-50, 51))[:, None]
    images = (starts * stats.norm.pdf(starts, 0, np.sqrt(t))).sum(axis=0) / t
    expected = images * np.exp(-v * boundary * w - v**2 * t / 2)
    assert density(t + ndt, response, bias=bias) == pytest.approx(expected, rel=1e-6, abs=0)


@each_setting
def test_chance_mean_and_survival_are_integrals_of_the_density(setting):
    def either(y):
        return density(y, 0, **setting) + density(y, 1, **setting)

    given = arguments(**setting)
    assert integral(either, 0, setting) == pytest.approx(1, abs=1e-6)
    upper = integral(lambda y: density(y, 1, **setting), 0, setting)
    assert WIENER.response_chance(given).item() == pytest.approx(upper, abs=1e-6)
    mean = integral(lambda y: y * either(y), 0, setting)
    assert WIENER.mean(given, None).item() == pytest.approx(mean, rel=1e-5)
    times = np.array([0.2, 0.302, 0.35, 1.0, 3.0]) * given["unit"].eta.item()
    survival = [integral(either, time, setting) for time in times]
    assert np.exp(WIENER.log_survival(times, given, None))[0] == pytest.approx(survival, rel=1e-4)


def random_walks(count, drift, boundary, bias, rng, step=1e-3):
    """Small normal steps, and the Brownian bridge's chance of a crossing within each."""
    place, paths, time = np.full(count, bias * boundary), np.arange(count), 0.0
    times, responses = np.empty(count), np.empty(count)
    while len(paths):
        moved = place + rng.normal(drift * step, np.sqrt(step), len(paths))
        luck = rng.exponential(step / 2, len(paths))
        up, down = (boundary - place) * (boundary - moved) < luck, place * moved < luck
        time += step
        times[paths[up | down]], responses[paths[up | down]] = time - step / 2, up[up | down]
        place, paths = moved[~(up | down)], paths[~(up | down)]
    return times, responses


@pytest.mark.parametrize(("drift", "boundary", "bias"), [(1.2, 1.4, 0.5), (-1.0, 1.0, 0.75)])
def test_density_and_simulation_match_a_random_walk(drift, boundary, bias):
    rng, setting = np.random.default_rng(1), dict(drift=drift, boundary=boundary, bias=bias)
    times, responses = random_walks(10_000, drift, boundary, bias, rng)
    times += USUAL["ndt"]
    grid = np.linspace(0.3, 6, 6000)
    for response in (0, 1):
        walked = times[responses == response]
        below = integrate.cumulative_trapezoid(density(grid, response, **setting), grid, initial=0)
        assert np.searchsorted(np.sort(walked), grid) / 10_000 == pytest.approx(below, abs=0.015)
        [drawn] = WIENER.simulate(arguments(response=response, **setting), None, (1, 10_000), rng)
        assert stats.ks_2samp(drawn, walked).pvalue > 0.001


@each_setting
@pytest.mark.parametrize("response", [0, 1])
def test_simulation_follows_the_density(setting, response):
    given, rng = arguments(response=response, **setting), np.random.default_rng(2)
    [y] = WIENER.simulate(given, None, (1, 40_000), rng)
    shares = np.array([0.01, 0.3, 0.7, 0.99])
    total, *later = (
        integral(lambda y: density(y, response, **setting), start, setting)
        for start in (0, *np.quantile(y, shares))
    )
    errors = (1 - np.array(later) / total - shares) / np.sqrt(shares * (1 - shares) / len(y))
    assert abs(errors).max() < 4


def test_only_a_lapse_explains_a_time_before_the_ndt():
    assert density(0.1, 1) == 0
    assert density(0.1, 1, lapse=0.02) == pytest.approx(
        0.02 * 0.5 * 0.9 * (0.85 / 0.6 + 0.15 / 2.5)
    )


@pytest.mark.parametrize("setting", [dict(boundary=-1), dict(bias=1.2), dict(lapse=-0.1)], ids=str)
def test_arguments_out_of_range_are_impossible(setting):
    assert not density(0.8, 1, **setting) > 0
    with pytest.raises(ValueError, match="must be"):
        WIENER.simulate(arguments(response=1, **setting), None, (1, 3), np.random.default_rng(1))


@pytest.fixture(scope="module")
def speed_acc_model():
    data = sw.example("speed_acc").query("censor == False")
    data = data.assign(acc=data["response"].astype(str) == data["stim_cat"].astype(str))
    right = "condition + (condition|id)"
    text = f"rt | dec(acc) ~ {right}; boundary ~ {right}; ndt ~ {right}"
    return build_model(text, data, family="wiener")


def test_the_mode_of_real_data_has_their_mean_times_and_no_ndt_amid_its_trials(speed_acc_model):
    data, engine = speed_acc_model.data, centred_engine(speed_acc_model)
    mode = engine.values(np.zeros((1, engine.size)), np.random.default_rng(0))
    given = arguments_of(speed_acc_model, mode, data)
    data = data.assign(fitted=WIENER.mean(given, None)[0], early=data["rt"] < given["ndt"].value[0])
    assert data.groupby(["id", "condition"])["early"].mean().max() < 0.06
    means = data.groupby("condition")[["rt", "fitted"]].mean()
    assert list(means["fitted"]) == pytest.approx(list(means["rt"]), rel=0.03)
