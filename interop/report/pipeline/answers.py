"""What the judge of answers says, besides its causes."""

from interop.base.remarks import Remark
from interop.report.summaries import Sentences

SENTENCES: dict[type[Remark], Sentences] = {}
