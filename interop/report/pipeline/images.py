"""What the judge of images says, besides its causes."""

from interop.base.remarks import Doubt, Remark
from interop.report.summaries import Sentences

SENTENCES: dict[type[Remark], Sentences] = {
    Doubt: {
        "images-blank": (
            "the images are blank, so a wrong resize, crop or layout would not have shown; "
            "run the port over photographs, or over those that `tfmirror probes DIR` writes"
        ),
    },
}
