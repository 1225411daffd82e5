"""Well-formed synthetic tables, read by stanwrap and by pandas. Every cell must be the same.

    uv run scripts/compare_reader.py [--tables 10000] [--seed 0]

The tables are those on which a guess goes wrong: few rows, small whole numbers, blanks, quoted
cells of many lines, and levels such as `mean`, `total` and `followup`.
"""

import argparse
import csv
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import stanwrap as sw

LEVELS = [
    ["pre", "post", "followup"],
    ["week1", "week4", "followup"],
    ["week1", "week4", "week8", "total"],
    ["low", "high", "mean"],
    ["mean", "median", "total"],
    ["F", "M"],
    ["Y", "N"],
    ["no prime", "same word", "other word"],
]
NAMES = ["Ann", "Bo", "Cy", "Dee", "Eli", "Fay", "Gus", "Hal", "Ida", "Jo", "Kai", "Max"]
TEXTS = [
    "sleepy",
    "came late, left early",
    'said "no"',
    "a; b; c",
    "it's fine",
    "left|right",
    "<style>\n" + "color: red;\n" * 120 + "</style>",
    "first line\nsecond, with a comma\n\nfourth\tand a tab",
    '{"Q0": "yes", "Q1": [1, 2]}',
]


def scores(rng: np.random.Generator, rows: int) -> pd.Series:
    kinds = [
        rng.integers(0, 2, rows),
        rng.integers(1, 4, rows),
        rng.integers(1, 8, rows),
        rng.integers(-3, 4, rows),
        rng.integers(300, 900, rows),
        rng.normal(20, 4, rows).round(2),
    ]
    column = pd.Series(kinds[rng.integers(len(kinds))]).convert_dtypes()
    return column.mask(rng.random(rows) < rng.choice([0, 0, 0.1, 0.5]))


def random_table(rng: np.random.Generator) -> pd.DataFrame:
    """Wide or long, with IDs of one of several kinds or with none, and its columns in any order."""
    people = int(rng.integers(2, 13))
    ids = [
        [str(i + 1) for i in range(people)],
        [f"s{i + 1}" for i in range(people)],
        [f"s{i + 1}" for i in range(people - 1)] + ["pilot"],
        NAMES[:people],
    ][rng.integers(4)]
    frame = pd.DataFrame({"id": ids})
    if rng.random() < 0.5:
        levels = pd.DataFrame({"time": LEVELS[rng.integers(len(LEVELS))]})
        frame = frame.merge(levels, "cross") if rng.random() < 0.5 else levels.merge(frame, "cross")
    for name in ["y", "rt", "rating 3"][: rng.integers(1, 4)]:
        frame[name] = scores(rng, len(frame))
    if rng.random() < 0.4:
        texts = pd.Series(rng.choice(TEXTS, len(frame)))
        frame["comment"] = texts.mask(rng.random(len(frame)) < rng.choice([0, 0.5, 0.9]))
    if rng.random() < 0.15 and frame.shape[1] > 2:
        frame = frame.drop(columns="id")
    if rng.random() < 0.3:
        frame = frame[rng.permutation(frame.columns)]
    return frame.dropna(how="all")  # an empty row is no row


def differences(tables: int, seed: int, folder: Path) -> Iterator[str]:
    """For each table that is altered or refused, the reason and the file's text."""
    rng, path = np.random.default_rng(seed), folder / "table.csv"
    for _ in range(tables):
        while (frame := random_table(rng)).empty:
            pass
        mark = str(rng.choice([",", ",", ";", "\t"]))
        text = frame.to_csv(
            sep=mark,
            index=False,
            quoting=csv.QUOTE_ALL if rng.random() < 0.2 else csv.QUOTE_MINIMAL,
            lineterminator=str(rng.choice(["\n", "\r\n"])),
        )
        path.write_bytes((text.rstrip("\r\n") if rng.random() < 0.2 else text).encode())
        try:
            with warnings.catch_warnings(action="ignore"):
                found = sw.read_data(path)
            pd.testing.assert_frame_equal(found, pd.read_csv(path, sep=mark), check_exact=True)
        except (AssertionError, sw.StanwrapError) as error:
            yield f"{error}\n{text}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        found = list(differences(arguments.tables, arguments.seed, Path(folder)))
    print(*(text[:600] for text in found[:20]), sep="\n\n")
    print(f"{len(found):,} of {arguments.tables:,} tables were altered or refused.")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
