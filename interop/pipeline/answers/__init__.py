"""Judges how a port turns its outputs into answers, and names its faults."""
