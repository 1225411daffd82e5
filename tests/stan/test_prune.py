import os
import shutil
import time

import pytest

from stanwrap.stan import build, cache, prune


@pytest.fixture
def other_version(cmdstan, home, monkeypatch):
    """The templates of a second installation, which has used the program for "b"."""
    (templates := home / "other" / "stan_templates").mkdir(parents=True)
    (templates / "joint.stan").write_text("b")
    with monkeypatch.context() as patch:
        patch.setattr(prune, "STAN_TEMPLATES", templates)
        prune._this_claim_name.cache_clear()
        program = build.executable("b")
    prune._this_claim_name.cache_clear()
    return templates, program


def leave_idle(*programs):
    month_ago = time.time() - 30 * 24 * 3600
    for program in programs:
        for path in (program, program.parent):
            os.utime(path, (month_ago, month_ago))


def test_idle_programs_of_installed_versions_are_kept(other_version):
    programs = build.executable("a"), other_version[1]
    leave_idle(*programs)
    prune.remove_unused(cache.programs())
    assert all(program.exists() for program in programs)


@pytest.mark.parametrize(
    "change",
    [shutil.rmtree, lambda templates: (templates / "joint.stan").write_text("c")],
    ids=["uninstalled", "upgraded"],
)
def test_a_program_goes_once_its_version_is_gone_and_it_is_idle(other_version, change):
    templates, program = other_version
    change(templates)
    prune.remove_unused(cache.programs())
    assert program.exists()
    leave_idle(program)
    prune.remove_unused(cache.programs())
    assert not program.parent.exists()


def test_a_shared_program_is_kept_for_the_version_that_remains(other_version):
    templates, program = other_version
    assert build.executable("b") == program
    shutil.rmtree(templates)
    leave_idle(program)
    prune.remove_unused(cache.programs())
    assert program.exists()


def test_a_process_prunes_at_its_first_fit_but_spares_what_was_read_lately(cmdstan):
    read_lately, forgotten = build.executable("b"), build.executable("c")
    for claim in forgotten.parents[1].glob("*/claim-*"):  # as version 0.1 leaves them
        claim.unlink()
    leave_idle(read_lately, forgotten)
    os.utime(read_lately, (time.time(), 0))
    build._prune_once.cache_clear()
    build.executable("a")
    assert (read_lately.exists(), forgotten.exists()) == (True, False)
