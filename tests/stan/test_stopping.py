"""Ctrl-C and a killed Python, on every system: nothing keeps running, and no data stay behind."""

import os
import subprocess
import sys

import pytest

# Ctrl-C goes to every process of a terminal, so this one has a terminal of its own, and presses
# the keys itself once the file "press" exists.
SCRIPT = """
import ctypes, os, signal, sys, threading, time
import numpy as np
import stanwrap as sw
from stanwrap.batch.runner import run_batch
from stanwrap.batch.task import Batch, Task
from stanwrap.engines.choose import engine_for
from stanwrap.language.build import build_model
from stanwrap.stan import run

def press_ctrl_c():
    while not os.path.exists("press"):
        time.sleep(0.05)
    if sys.platform == "win32":
        os.kill(0, signal.CTRL_C_EVENT)
    else:
        os.killpg(0, signal.SIGINT)

def sample(job=None):
    engine = engine_for(build_model("extra ~ group + (1|ID)", sw.example("sleep")))
    run.sample(engine.program, np.zeros((2, engine.size)), warmup=2 * 10**9, draws=1, seed=1)

def compute(job):
    open("computing", "w").close()
    time.sleep(10_000)

# A job in the background inherits deafness to Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.platform == "win32":
    ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
threading.Thread(target=press_ctrl_c, daemon=True).start()
last_resort = threading.Timer(900, os._exit, [1])  # should the tests themselves be killed
last_resort.daemon = True
last_resort.start()
try:
    if sys.argv[1] == "fit":
        sample()
    else:
        work = {"batch in Stan": sample, "batch in Python": compute}[sys.argv[1]]
        run_batch(Batch("Endless", 1, (Task("endless", work),)), "out", workers=1)
except KeyboardInterrupt:
    sys.exit(130)
"""
OWN_TERMINAL = (
    {"creationflags": subprocess.CREATE_NO_WINDOW}
    if sys.platform == "win32"
    else {"start_new_session": True}
)


@pytest.mark.parametrize("how", ["Ctrl-C", "killed"])
@pytest.mark.parametrize("work", ["fit", "batch in Stan", "batch in Python"])
def test_nothing_outlives_python(tmp_path, watch, work, how):
    (temporary := tmp_path / "temporary").mkdir()
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"TMPDIR": str(temporary), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "script.py", work]
    python = watch(subprocess.Popen(command, cwd=tmp_path, env=environment, **OWN_TERMINAL))
    if work == "batch in Python":
        python.wait_until((tmp_path / "computing").exists)
        folders = list(temporary.glob("stanwrap-*"))
    else:
        chains = python.wait_for_descendants(2, argument="method=sample")
        [data] = [word for word in chains[0].cmdline() if word.endswith("data.json")]
        folders = [os.path.dirname(data.removeprefix("file="))]
    assert folders and all(map(os.path.isdir, folders))

    stop = (tmp_path / "press").touch if how == "Ctrl-C" else python.process.kill
    python.leaves_nothing_running(stop)
    assert (python.process.returncode == 130) == (how == "Ctrl-C")
    assert not any(map(os.path.exists, folders))
    assert not list(temporary.glob("stanwrap-*"))
