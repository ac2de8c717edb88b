"""What a training leaves behind, and its files."""
