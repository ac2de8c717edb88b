# Recipes are silent and set-up talks on standard error, so standard output is the command's alone.
.SILENT:
.NOTPARALLEL:
.DEFAULT_GOAL := help
MAKEFLAGS += --no-builtin-rules --no-print-directory

PYTHON ?= python3
RUN := .venv/bin/python -m
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
BOOTSTRAP := "$(PYTHON)" -m scripts.bootstrap

# Set-up leaves a stamp that names the `dotnet` it found. While that is there, and pyproject.toml
# is no newer, it need not start at all.
fresh = test -x .venv/bin/python && test -f $(1) && test -z "$$(find pyproject.toml -newer $(1))" \
	&& test -x "$$(cat $(1))"

.PHONY: help setup train-py train-cs compare export test test-quick test-tfnet test-libraries \
	test-lowest lint bench bench-faults bench-export bench-pytorch bench-pretrained \
	bench-generated bench-onnx bench-pipeline bench-decoders bench-runtimes bench-quantized \
	minilm need-base need-export need-dev

help: ## show this list
	awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-17s %s\n", $$1, $$2 }' Makefile
	echo
	echo 'Pass flags as ARGS="--seed 3". Each target sets up what it needs; PYTHON=... picks the Python.'

setup: ## install everything into .venv/, and a .NET SDK into .dotnet/ if there is none
	$(BOOTSTRAP) dev

compare: need-base ## train the sample in Python and in C#, and compare them
	$(RUN) interop compare $(ARGS)

train-py: need-base ## train the sample in Python
	$(RUN) interop train-py $(ARGS)

train-cs: need-base ## train the sample in C#
	$(RUN) interop train-cs $(ARGS)

export: need-export ## compare, then export the model that C# trained to out/export
	$(RUN) interop compare --out out/sample --overwrite >&2
	$(RUN) interop export out/sample/port.run --to out/export $(ARGS)

test: need-dev ## run the tests
	$(RUN) scripts.fetch_for_tests tfnet web
	$(RUN) pytest $(PARALLEL) $(ARGS)

test-quick: need-dev ## run a few tests of each part, in about a minute
	$(RUN) pytest $(PARALLEL) @tests/quick.txt $(ARGS)

test-tfnet: need-dev ## run the tests of TensorFlow.NET, and fail if it is missing
	$(RUN) scripts.fetch_for_tests tfnet web
	$(RUN) pytest -m tfnet --require-tfnet $(ARGS)

test-libraries: need-dev ## check ImageSharp, ML.Tokenizers and NWaves, and fail if one is missing
	$(RUN) pytest tests/pipeline/test_real_libraries.py --require-libraries $(ARGS)

test-lowest: need-export ## run the tests with each dependency at its lower bound
	$(RUN) scripts.install_lowest .cache/lowest
	$(RUN) scripts.fetch_for_tests tfnet web
	.cache/lowest/bin/python -m pytest $(PARALLEL) $(ARGS)

lint: need-dev ## check the style, layering and types of the Python, and the C#
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	.venv/bin/lint-imports --no-cache --no-logo
	$(RUN) mypy
	$(RUN) scripts.lint_csharp

bench: need-dev ## measure speed against plain programs
	$(RUN) benchmarks.speed $(ARGS)

bench-faults: need-dev ## count the planted faults that are caught and named; ARGS=--full for all
	$(RUN) benchmarks.faults $(ARGS)

bench-export: need-dev ## export real models to every target, and measure the cost
	$(RUN) benchmarks.export $(ARGS)

bench-pytorch: need-dev ## score PyTorch references, and the lower precisions
	$(RUN) benchmarks.pytorch $(ARGS)

bench-pretrained: need-dev ## download six public PyTorch models, and check ports of each
	$(RUN) benchmarks.pretrained $(ARGS)

bench-generated: need-dev ## check generated programs against their own runs and faulty copies
	$(RUN) benchmarks.generated $(ARGS)

bench-pipeline: need-dev ## plant faults before and after the network, alone and in pairs
	$(RUN) benchmarks.pipeline $(ARGS)

bench-decoders: need-dev ## plant faults in seven families of transformers
	$(RUN) benchmarks.decoders $(ARGS)

bench-runtimes: need-dev ## check llama.cpp and mlx-lm, which you install, as ports
	$(RUN) benchmarks.runtimes $(ARGS)

bench-quantized: need-dev ## quantize models with and without faults, in ONNX Runtime and LiteRT
	$(RUN) benchmarks.quantized $(ARGS)

bench-onnx: need-dev ## take ONNX's own operator tests as references
	$(RUN) benchmarks.onnx_operators $(ARGS)

minilm: need-dev ## download MiniLM, and check its ONNX file against its PyTorch model
	$(RUN) benchmarks.minilm

need-base need-export need-dev: need-%:
	$(call fresh,.venv/ready-$*) || $(BOOTSTRAP) $*
