import subprocess
import sys

from interop.system import checkout


def test_the_benchmark_runs_in_two_processes():
    flags = ["--case", "experiments/loss-scaled/sum/sample/*", "--seeds", "2", "--jobs", "2"]
    command = [sys.executable, "-m", "benchmarks.faults", *flags]
    result = subprocess.run(command, cwd=checkout.ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "| loss-scaled |       2 |" in result.stdout
