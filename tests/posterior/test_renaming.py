"""Renaming columns, levels or parameters changes nothing but labels."""

import numpy as np
import pandas as pd
import pytest

import stanwrap as sw

# Names that mean something to stanwrap, to ArviZ or to a reader of English, and some that do not.
NAMES = [
    *("Subject", "participant", "ID", "item", "Monkey", "condition", "trial", "sigma", "tau"),
    *("mean", "draw", "chain", "row", "contrast", "population", "typical", "Tier", "größe", "q7"),
]
MODELS = {
    "unpooled": """
        {y} ~ dnorm({m}, {s})
        {m} <- {a}[{who}] + {b}[{task}] + {c}*{x}
        {a}[{who}] ~ dnorm(0, 1); {b}[{task}] ~ dnorm(0, 1); {c} ~ dnorm(0, 1); {s} ~ dexp(1)
    """,
    "pooled": """
        {y} ~ dlnorm({m}, {s})
        {m} <- {a}[{who}] + {b}[{task}]
        {a}[{who}] ~ dnorm(0, {c}); {b}[{task}] ~ dnorm(0, 1); {c} ~ dexp(9); {s} ~ dexp(9)
    """,
    "formula": "{y} ~ {task}*{x} + ({task}|{who})",
}
ROLES = ("y", "who", "task", "x", "m", "s", "a", "b", "c")


def table(names, levels, people):
    rng = np.random.default_rng(0)
    who, task, _ = (axis.ravel() for axis in np.indices((8, 3, 2)))
    columns = {
        "y": rng.lognormal(size=len(who)),
        "who": pd.Categorical.from_codes(who, people),
        "task": pd.Categorical.from_codes(task, levels, ordered=True),
        "x": rng.normal(size=len(who)),
    }
    return pd.DataFrame({names[role]: column for role, column in columns.items()})


def numbers(fit, names, data, path):
    task, who = names["task"], names["who"]
    fit.save(path)
    tables = [
        fit.summary(),
        fit.means(task),
        fit.means([who, task]),
        fit.contrasts(task, weights="poly"),
        sw.load(path).contrasts(task),
        fit.predict(data.drop(columns=who)),
    ]
    is_of_sample = [table["describes"].iloc[0] == "this sample" for table in tables[1:5]]
    arrays = [table.select_dtypes("number").to_numpy() for table in tables]
    return [*arrays, fit.simulate(draws=3).to_numpy(), np.array(is_of_sample)]


def renamings(count):
    """The plain names first."""
    yield dict(zip(ROLES, ROLES, strict=True)), ["t1", "t2", "t3"], [f"p{n}" for n in range(8)]
    rng = np.random.default_rng(1)
    for _ in range(count):
        chosen, levels, people = (rng.choice(NAMES, n, replace=False).tolist() for n in (9, 3, 8))
        yield dict(zip(ROLES, chosen, strict=True)), levels, people


@pytest.mark.filterwarnings("ignore::stanwrap.base.errors.StanwrapWarning")
@pytest.mark.parametrize("model", MODELS)
def test_a_fits_numbers_do_not_depend_on_names(made_up, model, tmp_path):
    results = []
    for names, levels, people in renamings(5):
        if model == "formula":  # there, a column called sigma would share a parameter's label
            names = {role: "noise" if name == "sigma" else name for role, name in names.items()}
        data = table(names, levels, people)
        fit = made_up(MODELS[model].format(**names), data, draws=50)
        results.append(numbers(fit, names, data, tmp_path / "fit.nc"))
        for plain, renamed in zip(results[0], results[-1], strict=True):
            np.testing.assert_allclose(renamed, plain, rtol=1e-9, atol=1e-12, err_msg=str(names))


@pytest.mark.filterwarnings("ignore::stanwrap.base.errors.StanwrapWarning")
def test_a_results_numbers_do_not_depend_on_names():
    results = []
    for names, levels, people in renamings(3):
        roles = {"outcome": names["y"], "subject": names["who"], "within": names["task"]}
        result = sw.dependent_test(table(names, levels, people), **roles, seed=1, draws=400)
        tables = result.bayes_factors(), result.contrasts(), result.classical()
        results.append([table.select_dtypes("number").to_numpy(float) for table in tables])
        for plain, renamed in zip(results[0], results[-1], strict=True):
            np.testing.assert_allclose(renamed, plain, rtol=1e-9, err_msg=str(names))
