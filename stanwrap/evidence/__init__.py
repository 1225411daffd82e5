"""From one question's likelihood to its answer, whatever the design or the family."""
