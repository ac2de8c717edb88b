"""Tells the faults of a quantized port from its honest error, and says what that error is."""
