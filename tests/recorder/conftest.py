import pytest

from tests.recorder.building import build


@pytest.fixture(scope="session")
def program(sdk, tmp_path_factory):
    """The recorder with no attachment, in the oldest language that it promises."""
    sources = ["Plain.cs", "Whole.cs", "Decoding.cs", "Asserting.cs"]
    folder = tmp_path_factory.mktemp("plain")
    return build(sdk, folder, sources, properties="<LangVersion>9</LangVersion>")
