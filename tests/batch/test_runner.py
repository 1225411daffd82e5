"""The machinery, on tasks that need no Stan."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from matplotlib import pyplot as plt

from stanwrap import StanwrapError, StanwrapWarning, plot_density
from stanwrap.base.errors import ModelError, warn
from stanwrap.batch import keys, worker
from stanwrap.batch.datasets import dataset_of
from stanwrap.batch.runner import run_batch
from stanwrap.batch.task import Batch, Task
from stanwrap.tables.table import as_table


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    """A package that a test can edit."""
    (package := tmp_path / "package").mkdir()
    (file := package / "module.py").write_text("x = 1")
    monkeypatch.setattr(keys, "_PACKAGE", package)
    monkeypatch.setattr(keys, "STAN_TEMPLATES", package)
    monkeypatch.setattr(keys.metadata, "version", lambda name: "1.0")
    monkeypatch.setattr(worker, "_loaded_versions", keys.versions)
    return file


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def total(job):
    settings = job.task.settings
    if "error" in settings:
        raise ModelError(settings["error"])
    if "warning" in settings:
        warn(settings["warning"])
    needed = sum(float(path.read_text()) for path in job.inputs.values())
    value = (needed + job.table.frame["y"].sum()) / float(settings.get("over", "1").strip())
    if "figures" in settings:
        (job.folder / "figures").mkdir()
        (job.folder / "figures/one.txt").write_text(str(value))
    (job.folder / "total.txt").write_text(str(value))
    job.write_table("table", pd.DataFrame({"seed": [job.seed], "label": ["=1+1"]}))
    job.write_answer(f"The total of <{job.task.name}> is {value}")


def data(*y, synthetic=False):
    return dataset_of("d", as_table({"y": y}), {}, synthetic)


def batch(y=(1, 2), **settings):
    """`c` needs `a`; `b` stands alone, on other data."""
    a = Task("a", total, settings, data(*y))
    c = Task("c", total, data=data(10), needs=(("a", "total.txt"),))
    return Batch("T", 1, (a, Task("b", total, data=data(5)), c))


def run(batch, out):
    with ThreadPoolExecutor(2) as pool:
        return run_batch(batch, out, executor=pool, progress=False)


def redone(batch, out):
    return "".join(name for name, status in run(batch, out).statuses.items() if status == "done")


def manifest(out):
    return json.loads((out / "manifest.json").read_text())


def test_a_rerun_does_only_what_a_change_touches(out, source, monkeypatch):
    assert redone(batch(), out) == "abc"
    assert redone(batch(), out) == ""
    assert redone(batch(y=(1, 3)), out) == "ac"
    assert (out / "c/total.txt").read_text() == "14.0"
    changed = batch(y=(1, 3), over="2")
    assert redone(changed, out) == "ac"
    source.write_text("x = 2")
    assert redone(changed, out) == "abc"
    monkeypatch.setattr(keys.run, "version", lambda: "9.9.9")
    assert redone(changed, out) == "abc"
    assert redone(replace(changed, seed=2), out) == "abc"


def test_adding_a_task_changes_no_other(out):
    run(batch(), out)
    more = replace(batch(), tasks=(Task("z", total, data=data(1)), *batch().tasks))
    assert redone(more, out) == "z"
    seeds = {name: own["seed"] for name, own in manifest(out)["analyses"].items()}
    assert len(set(seeds.values())) == 4
    assert pd.read_csv(out / "a/table.csv")["seed"].item() == seeds["a"]


def test_missing_and_altered_outputs_are_redone_and_the_edit_is_kept(out):
    run(batch(), out)
    (out / "a/total.txt").unlink()
    (out / "b/total.txt").write_text("edited")
    with pytest.warns(StanwrapWarning, match="total.yours-1.txt"):
        assert redone(batch(), out) == "ab"
    assert (out / "b/total.txt").read_text() == "5.0"
    assert (out / "b/total.yours-1.txt").read_text() == "edited"
    (out / "b/.receipt.json").write_text("{")
    with pytest.warns(StanwrapWarning):
        assert redone(batch(), out) == "b"


@pytest.mark.filterwarnings("ignore:A worker's software")
def test_overwrite_replaces_edited_results_and_no_other_file(out):
    run(batch(), out)
    for name in ("b/total.txt", "b/notes.txt", "index.html"):
        (out / name).write_text("edited")
    run_batch(batch(), out, workers=1, progress=False, overwrite=True)
    assert (out / "b/total.txt").read_text() == "5.0"
    assert [p.name for p in out.rglob("*.*") if p.is_file() and p.read_text() == "edited"] == [
        "notes.txt"
    ]


@pytest.mark.parametrize(
    ("settings", "reason"), [({"error": "<b>No."}, "<b>No."), ({"over": 1}, "AttributeError")]
)
def test_a_failure_loses_nothing_else_and_leaves_no_old_results(out, settings, reason):
    run(batch(), out)
    done = run(batch(**settings), out)
    assert done.statuses == {"a": "failed", "b": "unchanged", "c": "failed"}
    assert reason in done.failed["a"] and "needs a" in done.failed["c"]
    assert not (out / "a").exists() and not (out / "c").exists()
    page = (out / "index.html").read_text()
    assert "total of &lt;b&gt;" in page and "&lt;a&gt;" not in page and "<b>" not in page
    assert "files" not in manifest(out)["analyses"]["a"]
    assert redone(batch(), out) == "ac"


def test_the_users_files_survive_replacement_failure_and_removal(out):
    mine = ["notes.txt", "a/notes.txt", "a/deep/er.txt", "c/notes.txt", "b/notes.txt"]
    for name in (*mine, "index.html", "a/total.txt"):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(name)
    with pytest.warns(StanwrapWarning, match="is kept as"):
        run(batch(), out)
    shutil.copytree(out / "b", out / "b-backup")
    run(batch(y=(7,)), out)
    run(replace(batch(), tasks=batch(error="No.").tasks[:1]), out)
    assert [(out / name).read_text() for name in mine] == mine
    assert (out / "index.yours-1.html").read_text() == "index.html"
    assert (out / "a/total.yours-1.txt").read_text() == "a/total.txt"
    assert (out / "b-backup/total.txt").exists()
    assert [path.name for path in (out / "b").iterdir()] == ["notes.txt"]
    assert list(manifest(out)["analyses"]) == ["a"]


def test_another_studys_results_are_never_replaced(out, tmp_path):
    def study(folder, source, y=(1, 2), tasks=None):
        tasks = tasks or (Task("a", total, data=replace(data(*y), files={"d.csv": str(y)})),)
        return Batch("T", 1, tasks, {"study.toml": source}, tmp_path / folder / "study.toml")

    run(study("here", "first"), out)
    others = [
        study("elsewhere", "second"),
        study("elsewhere", "first", y=(8, 9)),  # a copy of the file, beside other data
        study("here", "second", tasks=(Task("z", total, data=data(7)),)),
    ]
    for other in others:
        with pytest.raises(StanwrapError, match="results of another study"):
            run(other, out)
    assert (out / "a/total.txt").read_text() == "3.0"
    assert redone(study("here", "edited", y=(4, 5)), out) == "a"
    assert redone(study("moved", "edited", y=(4, 5)), out) == ""
    (out / ".stanwrap/study.json").unlink()  # as in a folder from before there was one
    with pytest.raises(StanwrapError, match="results of another study"):
        run(others[-1], out)
    assert redone(study("moved", "edited", y=(4, 5)), out) == ""


def test_a_folder_of_figures_is_replaced_like_any_result(out):
    run(batch(figures=True), out)
    assert redone(batch(figures=True), out) == ""
    run(batch(y=(7,), figures=True), out)
    assert [path.read_text() for path in out.glob("a/figures*/*")] == ["7.0"]
    (out / "a/figures/mine.txt").write_text("mine")
    run(batch(), out)
    assert [path.name for path in out.glob("a/figures*/*")] == ["mine.txt"]


def test_a_figure_is_written_and_opens_no_window(out):
    def draw(job):
        job.write_figure("y", plot_density(job.table.frame["y"]))

    before = plt.get_fignums()
    run(Batch("T", 1, (Task("a", draw, data=data(*range(50))),)), out)
    assert (out / "a/y.png").read_bytes().startswith(b"\x89PNG")
    assert plt.get_fignums() == before


def test_a_full_temporary_folder_is_named(out, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(worker.tempfile, "TemporaryDirectory", full)
    assert "No space left on device. Free some space there" in run(batch(), out).failed["a"]


def test_a_file_in_a_folders_place_is_refused(out):
    out.mkdir()
    (out / "b").write_text("mine")
    with pytest.raises(StanwrapError, match="a file or link has that name"):
        run(batch(), out)
    with pytest.raises(StanwrapError, match="Cannot write the results"):
        run(batch(), out / "b")
    assert (out / "b").read_text() == "mine" and not (out / "a").exists()


@pytest.mark.parametrize("last_move", range(1, 7))
def test_a_run_stopped_at_any_move_resumes(out, monkeypatch, last_move):
    run(batch(), out)
    for name in "ac":
        (out / name / "notes.txt").write_text("mine")
    moves, rename = [], Path.rename

    def stopping(self, target):
        moves.append(target)
        if len(moves) == last_move:
            raise KeyboardInterrupt
        return rename(self, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", stopping)
        run(batch(y=(7,)), out)
    assert manifest(out)["analyses"]["c"]["status"] == "unfinished"
    assert "c/total.txt" not in (out / "index.html").read_text()
    assert redone(batch(y=(7,)), out) == ["ac", "ac", "c", "c", "c", ""][last_move - 1]
    assert (out / "c/total.txt").read_text() == "17.0"
    assert (out / "a/notes.txt").read_text() == (out / "c/notes.txt").read_text() == "mine"


def test_two_runs_on_one_folder_take_turns(out):
    together = threading.Barrier(2)

    def one(_):
        together.wait()
        return redone(batch(), out)

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(one, range(2))) == ["", "abc"]


def test_warnings_outlast_the_run_that_raised_them(out):
    run(batch(warning="Careful."), out)
    assert run(batch(warning="Careful."), out).warnings == ["a: Careful."]
    assert "Careful." in (out / "index.html").read_text()


def test_results_of_a_worker_with_other_versions_are_not_reused(out, monkeypatch):
    with monkeypatch.context() as patch, pytest.warns(StanwrapWarning, match="numpy"):
        patch.setattr(worker, "_loaded_versions", lambda: keys.versions() | {"numpy": "0"})
        run(batch(), out)
    assert manifest(out)["analyses"]["a"]["versions"]["numpy"] == "0"
    assert redone(batch(), out) == "abc"


def test_synthetic_data_are_labelled_and_text_stays_text(out):
    def draw(job):
        from matplotlib.figure import Figure

        total(job)
        job.write_figure("figure", figure := Figure((1, 1)))
        (job.folder / "label.txt").write_text(figure.get_supxlabel())

    tasks = Task("made", draw, data=data(1, synthetic=True)), Task("real", draw, data=data(1))
    run(Batch("T", 1, tasks), out)
    for file in ("table.csv", "answer.txt", "label.txt"):
        assert "synthetic" in (out / "made" / file).read_text().lower()
        assert "synthetic" not in (out / "real" / file).read_text().lower()
    assert "'=1+1" in (out / "real/table.csv").read_text()
