"""A port of training that shares no code with the verdict, and the faults planted in it."""
