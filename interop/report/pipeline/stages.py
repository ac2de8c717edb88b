"""What the check of a whole program says, whatever its sources."""

from interop.base.remarks import Agreement, Caution, Difference, Doubt, Remark, Unchecked
from interop.base.verdict import STAGES, PipelineFault, Stage, Verdict
from interop.report.summaries import Sentences
from interop.text.amounts import counted
from interop.text.names import listed, quoted, some_of

_RECORDED = {"preprocess": "sources", "postprocess": "answers"}
_CODE = {"preprocess": "the code before the network", "postprocess": "the code after the network"}


def _agrees(counts: list[tuple[Stage, int, str]], network: str | None) -> str:
    amounts: dict[Stage, list[str]] = {}
    for stage, count, noun in counts:
        amounts.setdefault(stage, []).append(counted(count, noun, "es" if noun == "batch" else "s"))
    phrases = [f"{stage} agrees on {some_of(own)}" for stage, own in amounts.items()]
    return f"{', and '.join(phrases)}; {network or 'the network was not checked'}"


def _differs(faults: tuple[PipelineFault, ...], network: Verdict | None) -> str:
    wrong: dict[Stage, list[str]] = {}
    for fault in faults:
        wrong.setdefault(fault.stage, []).append(fault.cause.id)
    if network and network.finding:
        causes = [layer.cause.id for layer in network.wrong_layers] or [network.finding.cause.id]
        wrong[network.finding.divergence.stage] = list(dict.fromkeys(causes))
    return "; ".join(
        f"{some_of(wrong[stage], 5)}, at stage {stage}" for stage in STAGES if stage in wrong
    )


def _no_function(stage: Stage) -> str:
    return (
        f"the run has {_RECORDED[stage]}, but the reference has no {stage}, so {_CODE[stage]} was "
        f"not checked; return {stage!r} in the dict of FILE.py:FUNCTION, or give it to check"
    )


SENTENCES: dict[type[Remark], Sentences] = {
    Agreement: {"program": _agrees},
    Difference: {"in-program": _differs},
    Doubt: {
        "no-function": _no_function,
        "nothing-recorded": (
            "the run holds nothing that this reference can judge; record the outputs or some "
            "layers for a model, the sources for a preprocess, or the answers for a postprocess"
        ),
        "stage-not-recorded": lambda stage: (
            f"the reference has a {stage}, and the run has no {_RECORDED[stage]} to check it "
            f"with; record them with {_RECORDED[stage]}=, or leave {stage} out"
        ),
        "answers-without-outputs": (
            "prediction {batch} has answers, but not the outputs that they were made from; "
            "record those too"
        ),
        "source-refused": lambda name, why: (
            f"on {quoted(name)}, the reference's own {why}; mend that, or leave this source out"
        ),
        "input-not-prepared": lambda name: (
            f"the port's {quoted(name)} has other values than most models assume, and preprocess "
            "gives none; return it from preprocess too, or give a model that takes it"
        ),
        "input-not-recorded": lambda name: (
            f"preprocess gives the input {quoted(name)}, and the port recorded none for it"
        ),
    },
    Unchecked: {
        "stage": lambda stage: _CODE[stage],
        "stage-in-part": lambda stage, count: (
            f"{_CODE[stage]}, in {counted(count, 'batch', 'es')} without {_RECORDED[stage]}"
        ),
        "network": lambda has_model: (
            "the network, since "
            + ("the run has no outputs or layers" if has_model else "no model was given")
        ),
        "network-refuses": "the network, which does not take the port's inputs: {why}",
        "kinds-unmet": lambda kind, unmet: (
            f"{kind}s with {some_of(unmet, len(unmet))}, which the run never met; "
            "`tfmirror probes DIR` writes some"
        ),
        "refused-sources": lambda names: f"{listed(names)}, on which the reference itself fails",
        "inputs-not-recorded": lambda names: f"{listed(names)}, which the port did not record",
        "inputs-not-prepared": lambda names: (
            f"the port's {listed(names)}, which preprocess does not give"
        ),
    },
    Caution: {
        "no-function": _no_function,
        "harmless": "this model gives the same outputs, but another may not: {summary}",
        "allowed": lambda summary, effect: f"{summary}; {effect}" if effect else summary,
    },
}
