"""Names a cause by experiment: a candidate counts only if replaying with it explains the run.

To add a cause, yield a `Candidate` from the module of its stage.
"""
