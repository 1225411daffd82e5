import html
import json
import os
import re
import shutil
import subprocess

import pytest

WIDTHS = (375, 1280)
# A frame is a viewport of its own, and may be narrower than Chromium's smallest window.
FRAMES = """<!DOCTYPE html><body>{frames}<pre id="found"></pre><script>
onload = () => found.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({{contentDocument: page, contentWindow}}) => {{
    page.querySelectorAll("details").forEach(details => details.open = true);
    return {{
      viewport: contentWindow.innerWidth,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      title: page.title,
      text: page.body.innerText,
      scripts: page.scripts.length,
      images: [...page.images].map(image => [image.naturalWidth, image.clientWidth]),
      requests: contentWindow.performance.getEntriesByType("resource").length,
    }};
  }}));
</script>"""


def test_a_browser_shows_the_report_at_phone_and_desktop_widths(request, hostile_labels, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("needs chromium on PATH")
    source = html.escape(request.getfixturevalue("hostile_page").source)
    frames = (f'<iframe width={w} height=800 srcdoc="{source}"></iframe>' for w in WIDTHS)
    (page := tmp_path / "frames.html").write_text(
        '<meta charset="utf-8">' + FRAMES.format(frames="".join(frames)), encoding="utf-8"
    )
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"]
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    dom = subprocess.run(
        [*command, page.as_uri()], capture_output=True, encoding="utf-8", check=True, timeout=180
    ).stdout
    views = json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', dom, re.S)[1]))

    assert [view["viewport"] for view in views] == list(WIDTHS)
    for view in views:
        assert view["overflow"] == view["scripts"] == view["requests"] == 0
        assert view["title"].startswith(hostile_labels["outcome"])
        assert all(level in view["text"] for level in hostile_labels["levels"])
        assert len(view["images"]) >= 6
        assert all(natural > 0 and shown > 300 for natural, shown in view["images"])
