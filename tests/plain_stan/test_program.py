"""What the plain program looks like, and that the user's text stays text in it."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import stanwrap as sw
from stanwrap.language.build import build_model
from stanwrap.plain_stan.arithmetic import number
from stanwrap.plain_stan.names import Names, comment
from stanwrap.plain_stan.program import stan_code, stan_data

AWKWARD = [
    *("target", "data", "real", "lower", "N", "i", "log_lik", "mu", "normal", "exp", "pi", "lp__"),
    *("EOF", "errno", "class", "log_prob", "a_lupdf", "2nd try", "_", "wysiłek", "反応", "時間"),
    *("a b", "a.b", "a_b", "a_b_2", "z_g", "L_g", "N_g", "x" * 200, "{{ 7*7 }}", "*/ x /*"),
]


def code_only(program):
    return re.sub(r"//.*", "", program)


def test_a_varying_slopes_model_is_short_and_names_things():
    model = build_model(
        "Reaction ~ Days + (Days|Subject)",
        sw.example("sleepstudy"),
        priors={"Days": "dnorm(0, 20)"},
    )
    program = stan_code(model)
    assert len(program.splitlines()) < 70
    for line in (
        "b_Days ~ normal(0, 20);",
        "Reaction ~ normal(mu, sigma);",
        "real<lower=0> sigma;",
    ):
        assert f"  {line}" in program
    assert "not the program that ran" in program


def test_equations_keep_their_names(study):
    text = """score ~ dnorm(a[dose] + b*x, 1); a[dose] ~ dnorm(0, 5); b ~ dunif(-1, 2)"""
    program = stan_code(build_model(text, study))
    assert "mu[i] = a[dose[i]] + b * x[i];" in program
    assert "real<lower=-1, upper=2> b;" in program
    assert "dose: high = 1, low = 2, none = 3" in program


def test_people_are_numbered_and_unused_columns_left_out(study):
    model = build_model("score ~ x + (1|subject)", study)
    data = stan_data(model)
    assert set(data) == {"N", "score", "x", "N_subject", "subject"}
    assert "person" not in stan_code(model) + json.dumps(data)


def test_awkward_columns_become_distinct_variables(stanc):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(3, size=(80, len(AWKWARD))), columns=AWKWARD)
    frame["g"] = np.arange(80) % 8
    outcome, *predictors = (f"`{name}`" for name in AWKWARD)
    model = build_model(f"{outcome} ~ {' + '.join(predictors)} + (mu|g)", frame, link="log")
    program, data = stan_code(model), stan_data(model)
    assert set(json.loads(stanc(program, "--info"))["inputs"]) == set(data)
    assert code_only(program).isascii()
    assert all(frame[name].tolist() in data.values() for name in AWKWARD)


def test_labels_and_comments_stay_in_comments(study, stanc):
    labels = {"low": "a\n} model { reject(1); }", "none": '#include "b.stan"\\', "high": "??/\r*/"}
    text = "score ~ dose  # \\ #include x.stan"
    plain = stanc(stan_code(build_model("score ~ dose", study)), "--info")
    program = stan_code(build_model(text, study.replace({"dose": labels})))
    assert json.loads(stanc(program, "--info"))["functions"] == json.loads(plain)["functions"]
    assert not re.search(r"reject\(|#include|\\|\r", code_only(program))


def test_every_name_of_a_stan_function_can_be_a_column(stanc):
    functions = set(re.findall(r"^\w+", stanc("", "--dump-stan-math-signatures"), re.MULTILINE))
    assert len(functions) > 500
    names = Names(())
    stanc(f"data {{ {' '.join(f'real {names.take(f)};' for f in sorted(functions))} }}", "--info")


@pytest.mark.parametrize("text", ["a\nb", "a\rb", "a\u2028b", "a\x00b", "a\\b"])
def test_a_comment_is_one_line(text):
    assert comment(text) == "a b"


def test_a_large_whole_number_is_not_an_int():
    assert (number(3e9), number(3.0), number(-0.0)) == ("3000000000.0", "3", "0")


def test_a_loaded_fit_has_the_same_program_and_data(study, tmp_path):
    fit = sw.fit("score ~ dose + x + (1|subject)", study, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = sw.load(tmp_path / "fit.nc")
    assert "score ~ normal(mu, sigma);" in fit.stan_code
    assert (loaded.stan_code, loaded.stan_data) == (fit.stan_code, fit.stan_data)
