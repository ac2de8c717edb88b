"""What the judge of texts says, besides its causes."""

from interop.base.remarks import Doubt, Remark
from interop.report.summaries import Sentences

SENTENCES: dict[type[Remark], Sentences] = {
    Doubt: {
        "no-tokens": (
            "the run's texts are all empty, or hold nothing that the tokenizer knows, so no fault "
            "could have shown; record texts with words, as `tfmirror probes DIR` writes them"
        ),
    },
}
