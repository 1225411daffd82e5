import io
import sys

import numpy as np
import pytest

import stanwrap as sw
from stanwrap.base import progress
from stanwrap.engines.choose import engine_for
from stanwrap.language.build import build_model
from stanwrap.stan import run


def test_a_pipe_gets_an_occasional_line_with_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "monotonic", iter([0, 10, 40, 50, 80]).__next__)
    with progress.progress("Sampling", 10) as advance:
        for amount in (1, 1, 1, 5):
            advance(amount)
    assert capsys.readouterr() == (
        "",
        "stanwrap: Sampling: 20%, about 3 min left\nstanwrap: Sampling: 80%, about 20 s left\n",
    )


@pytest.mark.parametrize("place", ["terminal", "notebook"])
@pytest.mark.parametrize(("delay", "is_shown"), [(0, True), (1000, False)])
def test_a_bar_is_shown_once_the_work_is_long(monkeypatch, place, delay, is_shown):
    screen = io.StringIO()
    screen.isatty = lambda: place == "terminal"
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "_BAR_DELAY", delay)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys.modules.get("ipykernel"))
    with progress.progress("Sampling", 10) as advance:
        advance(5)
    assert ("\rSampling:" in screen.getvalue()) == is_shown


def test_the_chains_are_followed_while_they_run(monkeypatch):
    done = []
    monkeypatch.setattr(run, "_POLL_SECONDS", 0.001)
    monkeypatch.setattr(progress._Lines, "advance", lambda _, amount: done.append(amount))
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    engine = engine_for(build_model("extra ~ group + (1|ID)", sw.example("sleep")))
    run.sample(engine.program, np.zeros((2, engine.size)), warmup=1000, draws=4000, seed=1)
    assert 0 < sum(done) <= 10_000
