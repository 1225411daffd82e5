"""Reading synthetic files, against pandas. Run it with nothing else running.

    uv run scripts/benchmarks/reader.py

The targets: a clean CSV of a million rows within twice pandas's time and memory, and a folder in
time that is proportional to its rows. Each figure is the least of three fresh processes. Time is
the processor's, once a small file has been read, so without imports. Memory is the peak above that.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import psutil


def trials(rows: int, seed: int = 1) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"p{row // 500}" for row in range(rows)],
            "trial": np.arange(rows) % 500 + 1,
            "condition": rng.choice(["congruent", "incongruent"], rows),
            "rt": rng.lognormal(-0.5, 0.3, rows).round(6),
            "correct": rng.integers(0, 2, rows),
        }
    )


def peak_bytes() -> int:
    if sys.platform == "linux":  # where getrusage would count the parent's peak too
        status = Path("/proc/self/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(reader: str, path: str, small: str) -> None:
    import stanwrap as sw

    read = pd.read_csv if reader == "pandas" else sw.read_data
    warnings.simplefilter("ignore")
    read(small)
    memory, start = psutil.Process().memory_info().rss, time.process_time()
    read(path)
    print(json.dumps([time.process_time() - start, (peak_bytes() - memory) / 1e6]))


def cost(reader: str, path: Path, small: Path, repeats: int = 3) -> np.ndarray:
    """Seconds and megabytes."""
    command = [sys.executable, __file__, reader, str(path), str(small)]
    return np.min([json.loads(subprocess.check_output(command)) for _ in range(repeats)], axis=0)


def main(folder: Path) -> None:
    small, large, frame = folder / "small.csv", folder / "large.csv", trials(1_000_000)
    trials(50).to_csv(small, index=False)
    for name, quoting in (("A million rows", 0), ("The same, quoted as by R", 2)):
        frame.to_csv(large, index=False, quoting=quoting)
        ours, theirs = cost("stanwrap", large, small), cost("pandas", large, small)
        print(
            f"{name}: {ours[0]:.2f} s and {ours[1]:.0f} MB; pandas {theirs[0]:.2f} s and "
            f"{theirs[1]:.0f} MB; ratios {ours[0] / theirs[0]:.2f} and {ours[1] / theirs[1]:.2f}"
        )
    for files in (250, 2000):
        (each := folder / str(files)).mkdir()
        for person in range(files):
            trials(100, person).drop(columns="id").to_csv(each / f"p{person}.csv", index=False)
        seconds = cost("stanwrap", each / "*.csv", small, repeats=1)[0]
        print(f"{files:,} files of 100 rows: {seconds:.1f} s, {1e4 * seconds / files:.0f} µs a row")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as temporary:
            main(Path(temporary))
