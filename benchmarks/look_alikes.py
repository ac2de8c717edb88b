"""The causes that a run may be unable to tell apart. Either then counts as a name for the other."""

Pairs = frozenset[frozenset[str]]

LOOK_ALIKES: Pairs = frozenset(
    frozenset(pair)
    for pair in [
        ("optimizer-state-reset", "momentum-differs"),
        ("logits-squashed-twice", "activation-differs"),
        ("gradient-missing", "weights-not-updated"),
        ("gradient-scaled", "learning-rate-differs"),
        ("gradient-scaled", "adam-epsilon-differs"),
        ("bias-missing", "gradient-missing"),
        ("adam-epsilon-form", "adam-epsilon-differs"),
    ]
)
