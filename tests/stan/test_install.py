import asyncio
import http.server
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest

from stanwrap.base.errors import StanError
from stanwrap.stan import build, install, toolchain


@pytest.fixture
def serve(monkeypatch):
    servers = []

    def start(handler, tls=None):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"ada:secret@127.0.0.1:{server.server_port}/channel"
        monkeypatch.setenv("STANWRAP_MIRROR", f"{'https' if tls else 'http'}://{address}")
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
    assert not list(toolchain.managed().prefix.parent.glob("*downloads"))


def test_two_at_once_install_once(channel, capsys):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(install.ensure, [toolchain.managed()] * 2))
    assert toolchain.managed().installed
    assert capsys.readouterr().err.count("installing CmdStan") == 1


def test_an_unfinished_install_is_replaced(channel):
    tools = toolchain.managed()
    (tools.cmdstan / "bin").mkdir(parents=True)
    for leftover in (tools.cmdstan / "bin/stanc", tools.prefix / "bin/make"):
        leftover.write_text("half")
    install.ensure(tools)
    assert (tools.prefix / "bin/make").read_text().startswith("#!/bin/sh")


def test_a_moved_cache_does_not_count_as_installed(channel, home, monkeypatch):
    install.ensure(toolchain.managed())
    (home / "cache").rename(home / "moved")
    monkeypatch.setenv("STANWRAP_CACHE", str(home / "moved"))
    assert not toolchain.managed().installed


def test_the_setting_forbids_installing(home):
    with pytest.raises(StanError, match="STANWRAP_NO_INSTALL forbids"):
        build.executable("a")
    assert not (home / "cache").exists()


def test_too_little_space_is_refused_before_downloading(channel, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=300_000_000))
    with pytest.raises(StanError, match=r"needs 1\.2 GB.* 0\.3 GB free"):
        build.executable("a")


def mirror(channel, name, answer):
    """Serves the channel, except that `answer(request, content)` serves files that end so."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            path = channel.parent / self.path.lstrip("/")
            if path.name.endswith(name) and path.exists():
                answer(self, path.read_bytes())
            else:
                super().do_GET()

        def begin(self, length):
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()

    return partial(Handler, directory=channel.parent)


def silence(request, content):
    request.rfile.read()  # until the installer hangs up


def stall_halfway(request, content):
    request.begin(len(content))
    request.wfile.write(content[: len(content) // 2])
    silence(request, content)


def sign_in_page(request, content):
    request.begin(6)
    request.wfile.write(b"<html>")


def status(code):
    return lambda request, content: request.send_error(code)


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        (".json", silence, "nothing arrived for 2 seconds.*STANWRAP_TIMEOUT.*STANWRAP_MIRROR"),
        (".tar.bz2", silence, "nothing arrived for 2 seconds"),
        (".tar.bz2", stall_halfway, "nothing arrived for 2 seconds"),
        (".json", status(403), "403 Forbidden.*refused access"),
        (".json", status(503), "503.*has a fault"),
        (".json", sign_in_page, "sign-in"),
        (".tar.bz2", sign_in_page, "damaged"),
        (".tar.bz2", status(404), "404.*does not have Stan"),
    ],
)
def test_a_failed_download_names_its_cause(
    channel, serve, monkeypatch, capsys, name, answer, message
):
    if answer in (silence, stall_halfway):
        monkeypatch.setenv("STANWRAP_TIMEOUT", "2")
    serve(mirror(channel, name, answer))
    with pytest.raises(StanError, match=message) as raised:
        build.executable("a")
    assert "internet connection" not in str(raised.value)
    assert "secret" not in str(raised.value) + capsys.readouterr().err.partition("\n")[0]
    assert not toolchain.managed().installed


def test_a_slow_download_is_not_a_stalled_one(channel, serve, monkeypatch):
    def trickle(request, content):
        request.begin(len(content))
        step = len(content) // 25 + 1
        for first in range(0, len(content), step):
            request.wfile.write(content[first : first + step])
            time.sleep(0.25)

    monkeypatch.setenv("STANWRAP_TIMEOUT", "4")
    serve(mirror(channel, ".tar.bz2", trickle))
    install.ensure(toolchain.managed())
    assert toolchain.managed().installed


def test_a_server_that_is_not_there_points_at_the_connection(channel, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("STANWRAP_MIRROR", f"http://127.0.0.1:{deaf.getsockname()[1]}/channel")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with pytest.raises(StanError, match=r"refused.*Check the internet connection"):
            build.executable("a")


@pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("openssl"), reason="needs Linux and openssl"
)
def test_an_unknown_certificate_is_refused_until_it_is_named(channel, serve, home, monkeypatch):
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=mirror "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    )
    subprocess.run(request.split(), cwd=home, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(home / "certificate", home / "key")
    serve(partial(http.server.SimpleHTTPRequestHandler, directory=channel.parent), tls)
    with pytest.raises(StanError, match=r"not trusted.*STANWRAP_CA_BUNDLE.*STANWRAP_MIRROR"):
        build.executable("a")
    monkeypatch.setenv("STANWRAP_CA_BUNDLE", "~/certificate")
    assert build.executable("a").exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("STANWRAP_MIRROR", "mirror.example.edu/conda-forge"),
        ("STANWRAP_TIMEOUT", "a minute"),
        ("STANWRAP_TIMEOUT", "0"),
        ("STANWRAP_CA_BUNDLE", "absent.pem"),
        ("STANWRAP_CA_BUNDLE", __file__),
    ],
    ids=["no scheme", "words", "zero", "no file", "no certificates"],
)
def test_a_bad_setting_is_named_before_anything_starts(channel, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    monkeypatch.setattr(install, "guarded", lambda *_, **__: pytest.fail("the download began"))
    with pytest.raises(StanError, match=f"^{name}"):
        build.executable("a")


def test_an_install_that_stays_incomplete_is_not_downloaded_again(channel, monkeypatch, capsys):
    monkeypatch.setattr(toolchain.ManagedToolchain, "make", "elsewhere/make")
    for _ in range(2):
        with pytest.raises(StanError, match=r"lacks elsewhere/make.*afresh, delete"):
            build.executable("a")
    assert capsys.readouterr().err.count("installing CmdStan") == 1


def test_windows_has_make_where_msys2_puts_it(home, monkeypatch):
    tools = toolchain.managed()
    monkeypatch.setattr(toolchain, "sys", SimpleNamespace(platform="win32"))
    assert tools.make == str(tools.prefix / "Library/usr/bin/make.exe")


def test_a_space_in_the_mount_table_is_escaped(home):
    (fstab := home / "Library/etc/fstab").parent.mkdir(parents=True)
    fstab.write_text(f"{home}/Library/bin /bin ntfs binary 0 0\n")
    install._mend_mount_table(home)
    folder, mount_point, *_ = fstab.read_text().split()
    assert (folder.replace(r"\040", " "), mount_point) == (f"{home}/Library/bin", "/bin")


def test_the_unquoted_library_folder_is_taken_out_of_gccs_link_command(home):
    specs = home / "lib/gcc/x86_64-conda-linux-gnu/14.4.0/specs"
    specs.parent.mkdir(parents=True)
    specs.write_text(f"%{{T*}} %{{!static:-rpath {home}/lib}}\n")
    install._mend_linker_options(home)
    assert specs.read_text() == "%{T*} \n"
