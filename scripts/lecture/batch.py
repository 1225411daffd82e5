"""The lecture's steps and the analyses that follow it, as tasks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lecture import steps
from lecture.data import example
from lecture.slides import TEXTS
from lecture.summary import summary
from stanwrap.batch.schema import DesignSection
from stanwrap.batch.study import design_task
from stanwrap.batch.task import Batch, Dataset, Job, Task

TITLE = "Bayesian style dependent tests"


def lecture_batch(weapon: Dataset, pen: Dataset, seed: int) -> Batch:
    def step(
        name: str, run: Callable[[Job], None], data: Dataset, about: str, **settings: Any
    ) -> Task:
        return Task(name, run, {**settings, "models": TEXTS}, data, about=about)

    def design(name: str, data: Dataset, **keys: Any) -> Task:
        return design_task(name, DesignSection.model_validate(keys), data)

    tasks = (
        # The first two need different Stan programs, which then compile side by side.
        step(
            "weapon-quap",
            steps.weapon,
            weapon,
            "steps 2 to 7 by quap",
            method="quap",
            draws=100_000,
        ),
        step("weapon-exact", steps.weapon, weapon, "the same, exactly", method="auto", draws=4000),
        # The longest comes next, so that no worker is left with it at the end.
        design(
            "stroop",
            example("stroop"),
            outcome="rt",
            subject="pno",
            within=["congruency", "condition"],
            individuals=True,
            where="acc == 1",
        ),
        step("weapon-reruns", steps.reruns, weapon, "step 6", runs=[[1000, 10], [100_000, 3]]),
        step("pen-quap", steps.pen, pen, "steps 8 to 11 by quap", method="quap", draws=10_000),
        step("pen-exact", steps.pen, pen, "the same, exactly", method="auto", draws=4000),
        design(
            "pen-test", pen, outcome="HappinessRating", subject="Participant", within="Condition"
        ),
        design(
            "weapon-test",
            weapon,
            outcome="Time",
            subject="Subject",
            within="Prime",
            plan={"subjects": [32, 64, 128, 256, 512]},
        ),
        design(
            "puzzles", example("puzzles"), outcome="RT", subject="ID", within=["shape", "color"]
        ),
        design("sleep", example("sleep"), outcome="extra", subject="ID", within="group"),
        Task("weapon-classical", steps.classical, data=weapon, about="step 1, the t-tests"),
    )
    return Batch(TITLE, seed, tasks, pages={"summary.md": partial(summary, weapon, pen, seed)})
