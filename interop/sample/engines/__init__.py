"""Things that train an experiment. They know nothing of verdicts."""
