import asyncio
import http.server
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest

from stanwrap.errors import StanError
from stanwrap.stan import build, install, toolchain


@pytest.fixture
def serve(monkeypatch):
    servers = []

    def start(handler):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(install, "_CHANNEL", f"http://127.0.0.1:{server.server_port}/channel")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_first_need_installs_with_size_and_progress_inside_an_event_loop(channel, serve, capsys):
    async def cell():
        return build.executable("a")

    serve(partial(http.server.SimpleHTTPRequestHandler, directory=channel.parent))
    assert asyncio.run(cell()).exists()
    shown = capsys.readouterr().err
    assert shown.index("210 MB") < shown.index("Installing Stan: 100%")
    assert not list(toolchain.own().prefix.parent.glob("*downloads"))


def test_two_at_once_install_once(channel, capsys):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(install.ensure, [toolchain.own()] * 2))
    assert toolchain.own().installed
    assert capsys.readouterr().err.count("installing CmdStan") == 1


def test_an_unfinished_install_is_replaced(channel):
    tools = toolchain.own()
    (tools.cmdstan / "bin").mkdir(parents=True)
    for leftover in (tools.cmdstan / "bin/stanc", tools.prefix / "bin/make"):
        leftover.write_text("half")
    install.ensure(tools)
    assert (tools.prefix / "bin/make").read_text().startswith("#!/bin/sh")


def test_a_moved_cache_does_not_count_as_installed(channel, home, monkeypatch):
    install.ensure(toolchain.own())
    (home / "cache").rename(home / "moved")
    monkeypatch.setenv("STANWRAP_CACHE", str(home / "moved"))
    assert not toolchain.own().installed


def test_the_setting_forbids_installing(home):
    with pytest.raises(StanError, match="STANWRAP_NO_INSTALL forbids"):
        build.executable("a")
    assert not (home / "cache").exists()


def test_too_little_space_is_refused_before_downloading(channel, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=300_000_000))
    with pytest.raises(StanError, match=r"needs 1\.2 GB.* 0\.3 GB free"):
        build.executable("a")


def test_a_failed_download_says_what_to_do(channel, serve):
    (channel / "noarch" / "cmdstan-2.39.0-0.tar.bz2").unlink()
    serve(partial(http.server.SimpleHTTPRequestHandler, directory=channel.parent))
    with pytest.raises(StanError, match="Check the internet connection") as raised:
        build.executable("a")
    assert "Traceback" not in str(raised.value)
    assert not toolchain.own().installed


def test_the_unquoted_library_folder_is_taken_out_of_gccs_link_command(home):
    specs = home / "lib/gcc/x86_64-conda-linux-gnu/14.4.0/specs"
    specs.parent.mkdir(parents=True)
    specs.write_text(f"%{{T*}} %{{!static:-rpath {home}/lib}}\n")
    install._mend_linker_options(home)
    assert specs.read_text() == "%{T*} \n"
