"""Judges how a port turns texts into token ids, and names its faults."""
