"""The parts of scripts/build_wheels.py and scripts/try_wheel.py."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
