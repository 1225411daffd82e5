"""Kill the Stan processes that work in a folder, and remove it. Run as a script by a guard."""

import shutil
import sys
from contextlib import suppress

import psutil

if __name__ == "__main__":
    folder = sys.argv[1]
    shutil.rmtree(folder, ignore_errors=True)  # first, so that a chain about to start finds no data
    for process in psutil.process_iter(["cmdline"]):
        if any(word.startswith(f"file={folder}") for word in process.info["cmdline"] or ()):
            with suppress(psutil.Error):
                process.kill()
