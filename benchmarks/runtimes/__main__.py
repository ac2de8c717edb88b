"""Checks SmolLM2 and tiny models in real llama.cpp and mlx-lm. Exits with 1 on any miss.

docs/runtimes.md says how to install them.
"""

import os
from collections.abc import Iterator

import transformers

from benchmarks.harness import marks, report
from benchmarks.harness.command import parser_of
from benchmarks.runtimes.cases import cases_of
from benchmarks.runtimes.models import MODELS
from benchmarks.runtimes.ports import LlamaCpp, Mlx, Runtime


def failures() -> Iterator[str]:
    names = (LlamaCpp.name, Mlx.name)
    parser = parser_of("runtimes", __doc__, "keep", "verbose", runtime=names, model=MODELS)
    parser.add_argument(
        "--llama-cpp",
        default=os.environ.get("TFMIRROR_LLAMA_CPP"),
        metavar="DIR",
        help="the folder with llama.cpp's include/ and lib/ (TFMIRROR_LLAMA_CPP)",
    )
    parser.add_argument("--only", default="", metavar="PATTERN", help='as in "base, layers"')
    options = parser.parse_args()
    runtimes: list[Runtime] = [LlamaCpp(options.llama_cpp), Mlx()]
    runtimes = [runtime for runtime in runtimes if runtime.name in (options.runtime or names)]
    if lacking := [runtime for runtime in runtimes if runtime.missing()]:
        for runtime in lacking:
            yield f"{runtime.name} needs {runtime.missing()}; see docs/runtimes.md"
        return
    transformers.logging.disable_progress_bar()
    groups = (
        cases_of(runtime, name, options.only, options.keep)
        for runtime in runtimes
        for name in options.model or MODELS
    )
    cases = report.collect(groups, verbose=options.verbose)
    columns = (*report.OF_RIGHT_PORTS, "counted", "caught", "named", "wrong")
    report.show_parts("In {}", cases, columns)
    yield from marks.failures(cases, marks.MISSES)


if __name__ == "__main__":
    report.conclude(failures())
