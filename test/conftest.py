import pytest


@pytest.fixture(autouse=True, scope="session")
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GE_MLIR_CACHE_DIR", str(tmp_path_factory.mktemp("kernel-cache")))
        patch.setenv("GE_MLIR_TRACEBACK", "1")  # or a crash would pass for a clean refusal
        yield
