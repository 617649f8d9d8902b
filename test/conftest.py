import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--aarch64", action="store_true", help="compile for NEON, and run C libraries under qemu"
    )


def pytest_configure(config):
    if config.getoption("aarch64"):
        from helpers import c_library

        c_library.run_everything_emulated()


@pytest.fixture(autouse=True, scope="session")
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GE_MLIR_CACHE_DIR", str(tmp_path_factory.mktemp("kernel-cache")))
        patch.setenv("GE_MLIR_TRACEBACK", "1")  # or a crash would pass for a clean refusal
        yield


@pytest.fixture
def cuda():
    """A stand-in for NVIDIA's driver, which the test must leave with nothing allocated."""
    from helpers import stand_in

    if not stand_in.IS_AVAILABLE:
        pytest.skip("needs cuda.h and a C compiler")
    with stand_in.installed() as driver:
        yield driver
    driver.library.check_all_is_freed()
    assert driver["complaints"].decode() == ""
