"""The models that are trained, by name."""

from benchmarks.models import autoencoders, sequences, tabular, vision
from benchmarks.models.entry import Entry

MODELS = {
    entry.name: entry
    for module in (vision, sequences, tabular, autoencoders)
    for entry in vars(module).values()
    if isinstance(entry, Entry)
}
