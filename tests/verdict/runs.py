"""Small runs of the test-only port, and ways to rewrite them as other ports would record them."""

from dataclasses import replace

from benchmarks.ports.experiments import as_problem, record
from benchmarks.ports.switches import Port
from interop.frontends.dense import DenseReference
from interop.report.reported import reported
from interop.runs.reader import Run
from interop.runs.steps import join
from interop.runs.writer import RunWriter
from interop.training.check import check_run


def trained(folder, experiment, port=None):
    port = port or Port()
    carried = None if port.outputs_first else experiment
    return record(folder, as_problem(experiment), port, experiment=carried)


def checked(run, experiment, **options):
    return reported(
        check_run(run, DenseReference(experiment, as_problem(experiment).start), **options)
    )


def rewritten(run, *, steps=lambda it: it, tensors=lambda it: it, final=True):
    """A copy of `run`. `tensors` maps each dict of [steps, ...] arrays."""
    writer = RunWriter(run.folder.with_name(run.folder.name + "-rewritten"), "port")
    whole = steps(join(list(run.blocks())))
    gradients = tensors(whole.gradients) if whole.gradients else {}
    writer.append(replace(whole, weights=tensors(whole.weights), gradients=gradients))
    last = tensors({name: values[None] for name, values in run.final_weights().items()})
    writer.close({name: values[0] for name, values in last.items()} if final else None)
    return Run(writer.folder)


def place(verdict):
    divergence = verdict.finding.divergence
    return divergence.step, divergence.stage, verdict.finding.cause.id
