"""The lecture's models, and what its slides print. No result of ours is stored here."""

import json

from stanwrap.base.resources import EXAMPLE_DATA

_MODELS = json.loads((EXAMPLE_DATA / "lecture_models.json").read_text(encoding="utf-8"))

TEXTS = {name: "\n".join(model["model"]) for name, model in _MODELS.items()}
MODES = {name: model["slides"]["mode"] for name, model in _MODELS.items()}

# By the names that steps.py gives to our own values.
VALUES: dict[str, float | str] = {
    **{f"{name} {label}": own for name in MODES for label, own in MODES[name].items()},
    **{f"{name} WAIC": model["slides"]["waic"] for name, model in _MODELS.items()},
    **{f"{name} log-likelihood": own["slides"]["log_likelihood"] for name, own in _MODELS.items()},
    "mean Weapon": 409.1875,
    "mean Neutral": 416.3438,
    "r": 0.9393478,
    "paired t": 2.2239,
    "paired df": 31,
    "paired p": 0.03358,
    "paired lower": 0.593243,
    "paired upper": 13.719257,
    "one-sample t": 2.2239,
    "one-sample p": 0.03358,
    "step 2 weight WPmodel0b": 0.21,
    "step 2 weight WPmodel1b": 0.79,
    "step 3 gap": 123,
    "WPmodel1 b[1]": "-36.5, -30.5, -0.15",  # on three runs
    "WPmodel2 sd b": 2.24,
    "WPmodel4 sd b": 0.89,
    "overall lower": 44.55,
    "overall upper": 46.80,
    "NoPen mean": 43.79,
    "NoPen lower": 41.69,
    "NoPen upper": 45.70,
    "PenInTeeth mean": 47.36,
    "PenInTeeth lower": 45.59,
    "PenInTeeth upper": 49.58,
    "PenInLips mean": 45.90,
    "teeth > lips": 0.783,
    "teeth > no pen": 0.98,
    "b1 > 0": 0.966,
    "b2 < 0": 0.138,
}
