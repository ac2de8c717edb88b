"""Replays a training run step by step, and says whether, where and why it leaves the reference."""
