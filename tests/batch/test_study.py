import hashlib

import pytest

from stanwrap import StanwrapError
from stanwrap.batch.study import read_study_file

WIDE = "id;pre;post\n1;1,5;2,5\n2;2,0;3,1\n3;2,5;2,9\n4;9,0;9,9\n"
DESIGN = '[designs.t]\noutcome = "y"\nsubject = "id"\nwithin = "time"\n'


def read(folder, text):
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return read_study_file(folder / "study.toml")


def mistakes(folder, text):
    with pytest.raises(StanwrapError) as error:
        read(folder, text)
    return str(error.value)


def test_every_mistake_is_listed_at_once(tmp_path):
    message = mistakes(
        tmp_path,
        """
        sead = 1
        [data.sleep]
        example = "sleep"
        [data.lost]
        file = "nowhere.csv"
        [data.both]
        file = "a.csv"
        example = "sleep"
        [designs.drug]
        data = "sleep"
        outcome = "xtra"
        subject = "ID"
        within = "group"
        drawz = 100
        [designs.bare]
        data = "sleep"
        alternative = 1
        [designs.narrow]
        data = "sleep"
        outcome = "extra"
        subject = "ID"
        within = "group"
        scale = -1
        [designs.quiet]
        data = "lost"
        outcome = "y"
        within = "x"
        [models.Drug]
        data = "sleap"
        model = "extra ~ group"
        method = "nutz"
        [models."../up"]
        data = "sleep"
        model = "extra ~ grup"
        draws = "many"
        [models.nul]
        model = "extra ~ 1"
        [models.all]
        data = "sleep"
        model = "extra ~ 1"
        [models.some]
        data = "sleep"
        model = "extra ~ 1"
        where = "extra > 0"
        [models.pooled]
        data = "sleep"
        model = "extra ~ (1|ID)"
        method = "quap"
        [comparisons.rows]
        models = ["all", "some"]
        [comparisons.names]
        models = ["all", "all", "sum"]
        """,
    )
    expected = [
        ("At the top:", "Did you mean 'seed'?"),
        ("[data.lost]", "No file matches"),
        ("[data.both]", "one of two keys"),
        ("[designs.drug]", "Did you mean 'draws'?"),
        ("[designs.drug]", "'extra'"),
        ("[designs.bare]", "'outcome' is missing"),
        ("[designs.bare]", "alternative must be text"),
        ("[designs.narrow]", "scale"),
        ("[models.Drug]", "share a folder with [designs.drug]"),
        ("[models.Drug]", "Did you mean 'nuts'?"),
        ("[models.Drug]", "Did you mean 'sleep'?"),
        ("[models.../up]", "becomes a folder's"),
        ("[models.../up]", "draws must be a whole number"),
        ("[models.../up]", "'group'"),
        ("[models.nul]", "Windows"),
        ("[models.nul]", "Say which data"),
        ("[models.pooled]", "quap cannot fit"),
        ("[comparisons.rows]", "different rows"),
        ("[comparisons.names]", "listed twice"),
        ("[comparisons.names]", "There is no [models.sum]"),
    ]
    heading, *found = message.split("\n- ")
    assert f"{len(expected)} mistakes" in heading, message
    for text, (place, words) in zip(found, expected, strict=True):
        assert text.startswith(place) and words in text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "nothing to run"),
        ("seed = ", "not a valid TOML"),
        ("seed = true", "seed must be a whole number"),
        ("models = 3", "models must be named sections"),
        ('[data]\nfile = "a.csv"', "named section"),
        ('[models.m]\nmodel = "y ~ 1"', "has no data"),
        ('[data.d]\nexample = "sleep"\nsheet = "x"', "needs no options"),
        ('[data.d]\nexample = "sleep"\noutcome = "extra"', "need cells"),
        ('[data.d]\nexample = "sleep"\ncells = ["extra", "ID"]', "give outcome and within"),
    ],
)
def test_a_malformed_file_is_explained(tmp_path, text, words):
    assert words in mistakes(tmp_path, text)


def test_a_wide_file_is_read_stacked_and_filtered(tmp_path):
    (tmp_path / "wide.csv").write_bytes(WIDE.encode())
    text = """\ufeff[data.d]
        file = "wide.csv"
        decimal = ","
        cells = { pre = "before", post = "after" }
        outcome = "y"
        within = "time"
        subject = "id"
        where = "y < 9"
    """
    [task] = read(tmp_path, text + DESIGN).tasks
    assert task.data.table.frame["y"].tolist() == [1.5, 2.5, 2.0, 3.1, 2.5, 2.9]
    assert task.data.files == {"wide.csv": hashlib.sha256(WIDE.encode()).hexdigest()}


def test_data_are_known_by_content_wherever_the_study_is(tmp_path):
    def glob_in(folder, last):
        (folder / "raw").mkdir(parents=True)
        for person, y in enumerate((3, 5, last)):
            (folder / f"raw/p{person}.csv").write_text(f"id,time,y\n{person},a,1\n{person},b,{y}\n")
        return read(folder, f'[data.d]\nfile = "raw/*.csv"\n{DESIGN}').tasks[0].data

    first, moved = glob_in(tmp_path / "one", 4), glob_in(tmp_path / "two [copy]", 4)
    assert first.content == moved.content != glob_in(tmp_path / "three", 6).content
    assert list(moved.files) == ["file 1", "file 2", "file 3"]
    assert str(tmp_path) not in moved.table.name_rows([0])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("individuals = true", "one row per subject and condition"),
        ('contrasts = { by = "grup" }', "Did you mean 'group'?"),
        ('contrasts = { bye = "group" }', "some of by, "),
        ('sequential = "dose"', "no effect 'dose'"),
        ('multiverse = { where = ["extra <"] }', "not complete"),
        ('parameter = "tau"', "does not move"),
        ('report = "pdf"', '"docx"'),
        ("plan = {}", "needs the sizes"),
        ("plan = { subjects = [20], bond = 6 }", "Did you mean 'bound'?"),
        ("plan = { subjects = [20], trials = [5] }", "other numbers of trials"),
        ("plan = { subjects = [20], workers = 5 }", "from the run"),
        ("plan = { subjects = [20] }\nnull = [-0.1, 0.1]", "does not cover"),
    ],
)
def test_follow_ups_are_checked_before_any_fit(tmp_path, keys, words):
    study = '[data.d]\nexample = "sleep"\n[designs.t]\noutcome = "extra"\nsubject = "ID"\n'
    assert words in mistakes(tmp_path, f'{study}within = "group"\n{keys}')


def test_a_model_of_a_wide_table_refuses_an_id_that_appears_twice(tmp_path):
    (tmp_path / "wide.csv").write_text(WIDE.replace("4;", "1;"))
    data = '[data.d]\nfile = "wide.csv"\ncells = ["pre", "post"]\noutcome = "y"\nwithin = "t"\n'
    message = mistakes(tmp_path, data + 'subject = "id"\n[models.m]\nmodel = "y ~ t + (1|id)"')
    assert "[models.m]" in message and "line 5" in message
