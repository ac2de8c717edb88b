"""Loads a user's model, and translates it into a graph and a training step."""
