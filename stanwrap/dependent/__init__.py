"""Within-subject designs: Bayes factors, classical tests, individuals, planning."""
