import os
import subprocess
import sys


def test_importing_loads_nothing_heavy_and_installs_nothing(tmp_path):
    code = "import sys, stanwrap; print(*sys.modules)"
    environment = os.environ | {"STANWRAP_CACHE": str(tmp_path / "cache")}
    modules = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    loaded = {name.split(".")[0].split("_")[0] for name in modules.split()}
    assert "stanwrap" in loaded
    assert not loaded & {"arviz", "matplotlib", "rattler", "cmdstanpy"}
    assert not (tmp_path / "cache").exists()
