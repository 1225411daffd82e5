from pathlib import Path

import numpy as np
import pytest

from stanwrap.fitting import load
from stanwrap.tables.examples import example


def test_a_file_of_format_1_still_opens_without_stan(monkeypatch):
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("a program was started"))
    fit = load(Path(__file__).parents[1] / "fixtures" / "format-1.nc")
    assert (fit.name, fit.method, fit.seed, len(fit.excluded)) == ("sleep", "nuts", 1, 36)
    assert fit.draws("Days|Subject").shape == (400, 18)

    # The design is balanced, so the population's line is that of least squares.
    data = example("sleepstudy").query("Days > 1")
    slope, intercept = np.polyfit(data.Days, data.Reaction, 1)
    assert fit.summary().loc["Days", "mean"] == pytest.approx(slope, abs=0.5)
    assert fit.means(at={"Days": 5})["mean"].item() == pytest.approx(intercept + 5 * slope, abs=3)
    assert np.corrcoef(fit.predict()["mean"], data.Reaction)[0, 1] > 0.9
