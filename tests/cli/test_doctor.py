import subprocess
import sys

import pytest

from stanwrap.base.errors import warn
from stanwrap.cli import doctor
from stanwrap.cli.main import main


@pytest.fixture
def newcomer(tmp_path, monkeypatch):
    for name in ("CMDSTAN", "STANWRAP_NO_INSTALL"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("STANWRAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(doctor, "READY_BUILT", tmp_path / "none")  # as in a clone
    return tmp_path


def test_it_announces_the_install_and_changes_nothing(newcomer, capsys):
    assert main(["doctor"]) == 0
    assert "The first fit will install Stan (about 210 MB" in capsys.readouterr().out
    assert not list(newcomer.iterdir())


def test_it_says_why_a_cmdstan_is_not_used(newcomer, monkeypatch, capsys):
    monkeypatch.setenv("CMDSTAN", str(newcomer))
    main(["doctor"])
    assert "does not hold CmdStan" in capsys.readouterr().out
    (newcomer / "makefile").write_text("CMDSTAN_VERSION := 2.33.1\n")
    main(["doctor"])
    assert "not used: it is older than 2.37" in capsys.readouterr().out


def test_a_forbidden_install_is_a_problem(newcomer, monkeypatch, capsys):
    monkeypatch.setenv("STANWRAP_NO_INSTALL", "1")
    assert main(["doctor"]) == 1
    assert "Unset that variable" in capsys.readouterr().out
    assert main(["doctor", "--install"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("stanwrap: error: Stan is not installed")


def test_a_cache_that_cannot_be_written_is_a_problem(newcomer, capsys):
    (newcomer / "cache").touch()
    assert main(["doctor"]) == 1
    assert "STANWRAP_CACHE" in capsys.readouterr().out


def test_install_runs_a_real_program(capsys):
    assert main(["doctor", "--install"]) == 0
    assert "Stan works" in capsys.readouterr().out


def test_a_warning_is_one_line_and_ctrl_c_is_quiet(monkeypatch, capsys):
    def interrupted():
        warn("Mind\nthis.")
        raise KeyboardInterrupt

    monkeypatch.setattr(doctor, "_show_findings", interrupted)
    assert main(["doctor"]) == 130
    assert capsys.readouterr().err == "stanwrap: warning: Mind this.\n"


def test_the_package_runs_as_a_module():
    done = subprocess.run([sys.executable, "-m", "stanwrap", "--help"], capture_output=True)
    assert done.returncode == 0
    assert b"doctor" in done.stdout
