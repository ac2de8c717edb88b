"""Pairs a port's weights with the model's: under other names, turned, packed or split."""
