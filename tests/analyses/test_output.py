"""Printing, reports, files, the command and the study file, for every kind of analysis."""

import json
from pathlib import Path

import pandas as pd
import pytest

import stanwrap as sw
from stanwrap.cli.main import main

CALLS = {
    "correlate": ("correlations", {"x": "m", "y": "y", "subject": "id"}),
    "mediation": ("mediations", {"x": "x", "mediator": "m", "outcome": "y", "subject": "id"}),
    "combine": ("combinations", {"estimate": "d", "se": "se", "study": "lab"}),
}


@pytest.fixture(params=CALLS)
def case(request, trials, studies, tmp_path):
    name, (heading, arguments) = request.param, CALLS[request.param]
    arguments = arguments | {"where": "d < 2" if name == "combine" else "id != 'person7'"}
    data = studies if name == "combine" else trials.drop_duplicates(["id", "x"])
    data.to_csv(path := tmp_path / "data.csv", index=False)
    return name, heading, arguments, getattr(sw, name)(path, **arguments)


def test_a_saved_analysis_is_the_same_and_names_nobody(case, tmp_path):
    result = case[-1]
    result.save(file := tmp_path / "saved.nc")
    loaded = sw.load(file)
    assert (str(loaded), loaded.to_json()) == (str(result), result.to_json())
    loaded.report(report := tmp_path / "report.md")
    assert not any(text in file.read_bytes() for text in (b"person7", b"person8", b"secret"))
    text = report.read_text(encoding="utf-8")
    assert all(part in text for part in ("Table 1", "Figure 1", "References"))
    assert "person7" not in text and "full mediation" not in text
    with pytest.raises(sw.StanwrapError, match="would replace"):
        result.save(tmp_path / "data.csv")


@pytest.mark.parametrize("name", CALLS)
def test_files_that_were_saved_earlier_still_open(name):
    file = Path(__file__).with_name("saved") / f"{name}.nc"
    expected = pd.read_csv(file.with_suffix(".csv"), index_col=0)
    pd.testing.assert_frame_equal(sw.load(file).summary(), expected)


def test_the_command_writes_up_saved_files(tmp_path):
    folder, report = Path(__file__).with_name("saved"), tmp_path / "paper.tex"
    files = [f"Paths={folder / 'mediation.nc'}", str(folder / "combine.nc")]
    assert main(["write-up", *files, "--report", str(report)]) == 0
    text = report.read_text(encoding="utf-8")
    assert "{Paths}" in text and "{combine}" in text and text.count("We call a Bayes factor") == 1


def test_the_command_and_the_study_file_give_the_same(case, tmp_path, capsys):
    name, heading, arguments, result = case
    options = [part for key, value in arguments.items() for part in (f"--{key}", value)]
    assert main([name, str(tmp_path / "data.csv"), *options, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == json.loads(result.to_json())
    keys = "".join(f'{key} = "{value}"\n' for key, value in arguments.items())
    study = tmp_path / "study.toml"
    study.write_text(f'[data.all]\nfile = "data.csv"\n[{heading}.one]\nreport = false\n{keys}')
    assert not sw.run_study(study, tmp_path / "out", workers=1, progress=False).failed
    written = pd.read_csv(tmp_path / "out/one/summary.csv", index_col=0)
    pd.testing.assert_frame_equal(written, result.summary())
    assert "person7" not in (tmp_path / "out/manifest.json").read_text()
    study.write_text(study.read_text().replace('"se"', '"y"').replace('"y"', '"nothing"'))
    with pytest.raises(sw.StanwrapError, match=r"(?s)nothing was run.*no column 'nothing'"):
        sw.run_study(study, tmp_path / "out")
