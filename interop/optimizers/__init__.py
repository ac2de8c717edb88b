"""Update rules in float64, as chains of small transforms."""
