"""What the checks need from a model that trains, and the measured bound of its step."""
