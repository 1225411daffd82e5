import h5py
import numpy as np
import pandas as pd
import pytest

import stanwrap as sw
from stanwrap.api.fitting import prepare_model
from stanwrap.base.errors import StanwrapError
from stanwrap.base.private import Private

NAMES = ["Ada Okoro", "Ben Ito", "Cy Novak", "Di Haas", "Eli Roy", "Flo Diaz"]  # made up


@pytest.fixture
def lab():
    """Synthetic, with all that a lab's own table has beside the measurements."""
    person, hard, _ = (axis.ravel() for axis in np.indices((6, 2, 3)))
    names = np.array(NAMES)[person]
    return pd.DataFrame(
        {
            "id": pd.Categorical([f"P{number}x" for number in person]),
            "name": names,
            "email": [f"{name.split()[1]}@example.org" for name in names],
            "age": 20.0 + person,
            "site": np.where(person < 3, "north", "south"),
            "lab": "the same for all",
            "clicks": [[1, 2]] * len(person),
            "task": np.where(hard, "hard", "easy"),
            "hard": hard,
            "y": np.random.default_rng(0).normal(size=len(person)),
        }
    )


def stored_text(path):
    """All the file's bytes, and those of its variables once they are decompressed."""
    pieces = [path.read_bytes()]
    with h5py.File(path) as file:
        pieces += [file["stanwrap"][name][...].tobytes() for name in ("record", "table")]
    return b"".join(pieces).decode("latin-1")


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("y ~ hard + (1|id)", {"y", "hard", "task", "id"}),
        ("y ~ hard + age + (1|id)", {"y", "hard", "task", "id", "age"}),
        ("y ~ hard + age", {"y", "hard", "task", "age"}),
        ("y ~ task + id", {"y", "task", "id"}),
        ("y ~ dnorm(a[id], 1)\na[id] ~ dnorm(0, 1)", {"y", "id"}),
    ],
)
@pytest.mark.parametrize("people", [3, 6])
def test_a_file_has_the_models_columns_and_the_names_of_its_conditions(
    made_up, lab, tmp_path, text, columns, people
):
    made_up(text, lab.head(6 * people)).save(path := tmp_path / "fit.nc")
    assert set(sw.load(path).posterior.model.data) == columns
    assert not any(secret in stored_text(path) for secret in ("Okoro", "example.org", "north"))


def test_keep_adds_a_column_and_the_error_for_an_absent_one_says_so(made_up, lab, tmp_path):
    fit = made_up("y ~ hard + (1|id)", lab)
    fit.save(path := tmp_path / "fit.nc")
    assert sw.load(path).contrasts("task").equals(fit.contrasts("task"))
    with pytest.raises(StanwrapError, match=r'keep=\["site"\]'):
        sw.load(path).means("site")
    fit.save(path, keep="Site")
    assert sw.load(path).means("site").equals(fit.means("site"))
    with pytest.raises(StanwrapError, match="Did you mean 'site'"):
        fit.save(path, keep=["cite"])


@pytest.mark.parametrize("rule", ["id != 'P1x'", "name not in ['Ben Ito']", "age != 21"])
def test_nobody_who_was_left_out_is_named(made_up, lab, tmp_path, rule):
    data = lab.set_axis([f"{email}/{row}" for row, email in enumerate(lab.email)])
    table = prepare_model(
        "y ~ task + (1|id) + (1|item)", data.assign(item=np.arange(36) % 3), where=[rule, "y > -2"]
    )[0].table
    fit = made_up(
        "y ~ task + (1|id)", table.noting(Private("A file", "Ben Ito's file") + " was read twice.")
    )
    fit.save(path := tmp_path / "fit.nc")
    assert not any(secret in stored_text(path) for secret in ("P1x", "Ito", "example.org"))
    loaded = sw.load(path)
    assert list(loaded.excluded.index) == list(fit.excluded.index)
    assert "did not meet y > -2" in set(loaded.excluded.reason)


def test_the_names_of_peoples_files_are_not_stored(made_up, lab, tmp_path):
    for name, rows in lab.drop(columns="clicks").groupby("name"):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    made_up("y ~ task + (1|id)", str(tmp_path / "*.csv")).save(path := tmp_path / "fit.nc")
    assert "Okoro" not in stored_text(path)


def test_a_loaded_fit_borrows_the_unit_of_a_comparison(tmp_path):
    texts, data = ["extra ~ 1", "extra ~ group + (1|ID)"], sw.example("sleep")
    fits = [sw.fit(text, data, seed=1) for text in texts]
    for number, fit in enumerate(fits):
        fit.save(tmp_path / f"{number}.nc")
    loaded = [sw.load(tmp_path / f"{number}.nc") for number in range(2)]
    assert sw.compare(*loaded, unit="ID").equals(sw.compare(*fits, unit="ID"))
