"""Ports of the code around a network, right and with planted faults, and their scoring."""
