import os
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import stanwrap as sw
from stanwrap.api.fitting import Fit
from stanwrap.api.loading import load
from stanwrap.base.errors import StanwrapError
from stanwrap.inference.posterior import Quadratic


@pytest.fixture(scope="module")
def small_fit(made_up, study):
    return made_up("y ~ dnorm(a, 1)\na ~ dnorm(0, 1)", study.head(), draws=20)


@pytest.fixture
def saved(small_fit, tmp_path):
    small_fit.save(path := tmp_path / "my fit.nc")
    return path


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("y ~ shape*x + (x|Subject) + (1|Subject:Item)", "lognormal"),
        ("rating ~ shape + `m/s` + (1|Subject)", "ordinal"),
        (
            "y ~ dnorm(a[odd] + b[shape], 1)\na[odd] ~ dnorm(0, 1)\nb[shape] ~ dexp(1)",
            None,
        ),
    ],
)
def test_a_loaded_fit_gives_the_very_same_answers(made_up, study, tmp_path, text, family):
    odd = pd.Series(np.resize(np.array([2, 1.5, "a/b", True], dtype=object), len(study)))
    data = study.assign(**{"m/s": study.Age, "odd": odd}, y=study.y.where(study.index != 4))
    fit = made_up(text, data, family=family, record={"problems": ("Too few.",)})
    fit.posterior.values.clip(-0.4, 0.4, out=fit.posterior.values)
    fit.save(tmp_path / "fit.nc", keep=list(data))
    loaded = load(tmp_path / "fit.nc")
    for field in fields(fit.posterior.model):
        if field.name != "table":
            before, after = (getattr(f.posterior.model, field.name) for f in (fit, loaded))
            assert before == after
    assert loaded.posterior.model.labels == fit.posterior.model.labels
    pd.testing.assert_frame_equal(loaded.posterior.model.data, fit.posterior.model.data)
    assert loaded.summary().equals(fit.summary())
    assert loaded.contrasts("shape").equals(fit.contrasts("shape"))
    assert loaded.predict().equals(fit.predict())
    assert loaded.excluded.equals(fit.excluded)
    assert repr(loaded) == repr(fit)


def test_what_each_method_records_is_kept(small_fit, tmp_path):
    posterior = replace(
        small_fit.posterior,
        chains=2,
        checks={"pareto_k": float("inf")},
        sampler={"energy": np.eye(2, 10)},
        importance_ess=12.5,
        quadratic=Quadratic(np.array([0.1]), np.array([0.2]), -3.5),
    )
    Fit(posterior).save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc").posterior
    assert (loaded.chains, loaded.checks, loaded.importance_ess) == (2, posterior.checks, 12.5)
    assert np.array_equal(loaded.sampler["energy"], np.eye(2, 10))
    assert np.array_equal(loaded.values, posterior.values)
    assert Fit(loaded).summary().equals(Fit(posterior).summary())


def test_arviz_opens_it(saved, small_fit):
    import arviz as az

    table = az.summary(az.from_netcdf(saved), kind="stats", round_to="none")
    assert table.loc["a", "mean"] == pytest.approx(small_fit.summary().loc["a", "mean"])


def test_any_flipped_byte_or_cut_is_refused(saved):
    content = saved.read_bytes()
    for place in [*range(0, 200, 7), *range(200, len(content), 397), len(content) - 1]:
        flipped = content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :]
        for damaged in (flipped, content[:place]):
            saved.write_bytes(damaged)
            with pytest.raises(StanwrapError, match="damaged"):
                load(saved)


def test_a_newer_format_is_refused(saved):
    with h5py.File(saved, "r+") as file:
        file.attrs["stanwrap_format"] = 99
    with pytest.raises(StanwrapError, match="newer stanwrap, in format 99"):
        load(saved)


def test_other_files_are_refused(tmp_path):
    xr.Dataset({"x": ("i", [1, 2])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    (tmp_path / "data.csv").write_text("x\n1\n")
    for name in ("other.nc", "data.csv"):
        with pytest.raises(StanwrapError, match="not a fit that stanwrap saved"):
            load(tmp_path / name)
    with pytest.raises(StanwrapError, match="Cannot open"):
        load(tmp_path / "absent.nc")


def test_a_failed_save_leaves_the_old_file(saved, pen_fit, monkeypatch):
    def disk_is_full(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(StanwrapError, match="No space left"):
        pen_fit.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_only_a_saved_fit_is_replaced(small_fit, tmp_path):
    (tmp_path / "data.csv").write_text("y\n1\n")
    xr.Dataset({"x": ("i", [1, 2])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    for path in tmp_path.iterdir():
        before = path.read_bytes()
        with pytest.raises(StanwrapError, match="which stanwrap did not write"):
            small_fit.save(path)
        assert path.read_bytes() == before


def test_saving_again_keeps_a_private_file_private(saved, small_fit):
    saved.chmod(0o600)
    small_fit.save(saved)
    assert saved.stat().st_mode & 0o777 == 0o600


def test_a_bad_place_to_save(small_fit, tmp_path):
    for path, message in [(tmp_path, "not a file"), (tmp_path / "a" / "b.nc", "no folder")]:
        with pytest.raises(StanwrapError, match=message):
            small_fit.save(path)


def test_a_fit_saves_while_a_dask_client_is_open(small_fit, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    cluster = distributed.LocalCluster(n_workers=0, dashboard_address=None, **local)
    with cluster, distributed.Client(cluster):
        small_fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(load(tmp_path / "fit.nc").summary(), small_fit.summary())


def test_loaded_fits_compare_as_the_originals_and_summarise_with_no_stan(tmp_path):
    data = sw.example("sleepstudy")
    texts = "Reaction ~ Days + (1|Subject)", "Reaction ~ Days"
    fits = [sw.fit(text, data, draws=500, seed=1) for text in texts]
    paths = [tmp_path / "pooled.nc", tmp_path / "plain.nc"]
    for fit, path in zip(fits, paths, strict=True):
        fit.save(path)
    loaded = [load(path) for path in paths]
    pd.testing.assert_frame_equal(sw.compare(*loaded), sw.compare(*fits), check_exact=True)
    assert sw.bayes_factor(*loaded).log_bf10 == sw.bayes_factor(*fits).log_bf10

    script = (
        "import sys; sys.modules['cmdstanpy'] = sys.modules['rattler'] = None; import stanwrap; "
        "fit = stanwrap.load('pooled.nc'); fit.predict(); fit.means('Days'); print(fit)"
    )
    bare = {
        "HOME": str(tmp_path),
        "PATH": str(tmp_path),
        "PYTHONPATH": str(Path(sw.__file__).parents[1]),
    }
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=bare, capture_output=True, text=True
    )
    assert done.stdout.strip() == repr(fits[0]).strip(), done.stderr
