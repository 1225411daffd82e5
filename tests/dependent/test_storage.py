from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stanwrap as sw
from stanwrap.posterior import storage

pytestmark = pytest.mark.filterwarnings("ignore::stanwrap.base.errors.StanwrapWarning")


@pytest.fixture(scope="module")
def trial():
    """Synthetic: two arms, three visits, and four people who drop out."""
    rng = np.random.default_rng(0)
    person, visit = (axis.ravel() for axis in np.indices((20, 3)))
    score = rng.normal(size=20)[person] + 0.7 * visit + rng.normal(size=60)
    return pd.DataFrame(
        {
            "id": [f"P{number}x" for number in person],
            "email": [f"someone{number}@example.org" for number in person],
            "arm": np.where(person % 2, "drug", "control"),
            "age": rng.normal(40, 9, 20)[person],
            "phase": np.array(["pre", "post", "later"])[visit],
            "score": np.where((person >= 16) & (visit == 2), np.nan, score),
        }
    )


PHASES = {"subject": "id", "within": "phase", "levels": {"phase": ("pre", "post", "later")}}
DESIGNS = {
    "mixed": {**PHASES, "between": "arm", "covariates": "age", "alternative": "drug > control"},
    "jasp": {**PHASES, "evidence": "jasp", "prob": 0.95},
    "one sample": {"against": 0, "null": (-0.1, 0.1)},
}


@pytest.mark.parametrize("name", DESIGNS)
def test_a_loaded_result_gives_the_very_same_answers_without_stan(
    trial, name, tmp_path, monkeypatch
):
    data = trial if "within" in DESIGNS[name] else trial[trial.phase == "post"]
    options = {"outcome": "score", "where": "id != 'P3x'", "seed": 1, "draws": 400}
    result = sw.dependent_test(data, **options, **DESIGNS[name])
    result.save(path := tmp_path / "result.nc")
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("a program was started"))
    loaded = sw.load(path)
    assert (str(loaded), loaded.to_json()) == (str(result), result.to_json())
    for table in ("means", "bayes_factors", "classical", "descriptives", "sensitivity"):
        pd.testing.assert_frame_equal(getattr(loaded, table)(), getattr(result, table)())
    assert loaded.exclusions().to_dict() == result.exclusions().to_dict()
    saved = storage.load(path)
    stored = f"{saved.design} {saved.posterior.model.table} {saved.posterior.model.data.to_csv()}"
    assert "P3x" not in stored and "example.org" not in stored


def test_a_saved_result_keeps_its_answers_when_the_methods_change(trial, tmp_path, monkeypatch):
    result = sw.dependent_test(trial, outcome="score", **DESIGNS["mixed"], seed=1, draws=400)

    def answers(of):
        asked = of.contrasts("phase", weights=[-2, 1, 1]), of.bayes_factor("later > post > pre")
        tables = *asked, of.means(), of.contrasts(), of.models(), of.classical()
        return str(of), of.to_json(), [table.to_csv() for table in tables]

    before = answers(result)
    result.save(path := tmp_path / "result.nc")
    for method in ("dependent.likelihoods.Likelihoods.of", "evidence.answer.Estimate.of"):
        monkeypatch.setattr(f"stanwrap.{method}", lambda *_: pytest.fail("worked out again"))
    assert answers(sw.load(path)) == before


def test_a_result_of_format_2_says_that_it_was_worked_out_again(tmp_path):
    old = sw.load(Path(__file__).parents[1] / "fixtures" / "format-2" / "dependent_test.nc")
    old.save(path := tmp_path / "again.nc")
    for result in (old, sw.load(path)):
        assert "worked out again" in " ".join(str(result).split())


def test_a_result_with_an_unknown_key_is_refused(trial, tmp_path):
    result = sw.dependent_test(trial, outcome="score", **PHASES, seed=1, draws=400)
    result.save(path := tmp_path / "result.nc")
    saved = storage.load(path)
    saved.design["request"]["covariate"] = saved.design["request"].pop("covariates")
    storage.save(saved.posterior, path, design=saved.design)
    with pytest.raises(sw.StanwrapError, match=r"request\.covariate: Extra"):
        sw.load(path)


def test_an_argument_that_an_older_file_lacks_has_its_default(trial, tmp_path):
    result = sw.dependent_test(trial, outcome="score", **PHASES, seed=1, draws=4e2)
    result.save(path := tmp_path / "result.nc")
    saved = storage.load(path)
    del saved.design["request"]["covariates"], saved.design["request"]["item"]
    storage.save(saved.posterior, path, design=saved.design)
    assert str(sw.load(path)) == str(result)
