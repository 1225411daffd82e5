import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

FIT = """
import stanwrap as sw
fit = sw.fit("extra ~ group + (1|ID)", sw.example("sleep"), seed=1)
print(sw.__file__, fit.summary().loc["group[2]", "mean"], sep="\\n")
"""


def test_the_wheel_fits_a_model_away_from_the_checkout(tmp_path):
    [wheel] = WheelBuilder(str(Path(__file__).parents[1])).build(
        directory=str(tmp_path), versions=["standard"]
    )
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output([sys.executable, "-c", FIT], cwd=tmp_path, env=environment)
    origin, effect = printed.decode().splitlines()
    assert Path(origin).is_relative_to(site)
    assert abs(float(effect) - 1.58) < 0.05
