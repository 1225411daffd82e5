"""How much data a study needs, by simulating it many times."""
