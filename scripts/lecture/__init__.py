"""Greg Francis's lecture "Bayesian style dependent tests" (PSY 626, Purdue, 2020), as a batch."""
