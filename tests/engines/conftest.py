from contextlib import ExitStack, closing

import pytest

from interop.experiment.seeded import initial_weights
from interop.sample.engines.python import PythonTrainer
from tests.engines.cases import CSHARP_ENGINES
from tests.engines.remote import Host


@pytest.fixture(scope="session")
def capi_host(capi):
    with Host(capi) as host:
        yield host


@pytest.fixture(scope="session")
def tfnet_host(tfnet):
    with Host(tfnet) as host:
        yield host


@pytest.fixture(params=CSHARP_ENGINES)
def csharp(request):
    """Each C# engine, built."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def host(request, csharp):
    return request.getfixturevalue(f"{csharp.name}_host")


@pytest.fixture(params=["python", *CSHARP_ENGINES])
def engine_name(request):
    return request.param


@pytest.fixture
def start_trainer(request, engine_name):
    """Makes trainers of each engine in turn, and closes them afterwards."""
    python = engine_name == "python"
    create = PythonTrainer if python else request.getfixturevalue(f"{engine_name}_host").trainer
    with ExitStack() as stack:
        yield lambda experiment, start=None: stack.enter_context(
            closing(create(experiment, start or initial_weights(experiment)))
        )
