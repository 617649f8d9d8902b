"""The commands on a real Dask cluster. All of it listens on the loopback address only."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from distributed import Client

import ge_mlir
from ge_mlir.cli import compile, mine
from ge_mlir.driver.jobs import cluster as cluster_module

from helpers.chains import write_chain
from helpers.commands import caller

# Without a host, Dask would ask the routing table for this machine's outside address.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextmanager
def process(module, *arguments, **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, text=True, **options) as started:
        try:
            yield started
        finally:
            started.kill()


class Cluster:
    def __init__(self, folder, stack):
        self._folder, self._stack, file = folder, stack, folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("\n}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = stack.enter_context(Client(self.address, set_as_default=False, timeout=5))

    def _start(self, *arguments):
        started = process("dask", *arguments, *LOOPBACK, cwd=self._folder)
        return self._stack.enter_context(started)

    def add_worker(self):
        """Its process and its address."""
        before = self._running()
        flags = "--no-nanny", "--nthreads", 2, "--local-directory", self._folder
        worker = self._start("worker", self.address, *flags)
        (address,) = wait_until(lambda: self._running() - before)
        return worker, address

    def _running(self):
        """The workers that are given jobs. One is listed a moment before it says that it runs."""
        ask = self.client.run_on_scheduler
        return set(ask(lambda dask_scheduler: [each.address for each in dask_scheduler.running]))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("cluster"), stack)
        cluster.add_worker()
        yield cluster


@pytest.fixture
def own_cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ops = "Exp SoftmaxV2 Tanh SoftmaxV2 Abs SoftmaxV2 Neg LogSoftmaxV2 " * 2
    paths = [write_chain(f"m{size}.mlir", ops, size) for size in (8, 9, 10, 11)]
    Path("list").write_text("\n".join(map(str, [*paths, "missing.mlir"])))
    return ["--model-dirs-file", "list"]


def files(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in found}


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        # Not this processor's own level, which the workers would choose by themselves.
        (compile, "-o {} --no-cache --target cpu:generic"),
        (mine, "--output-json {0}/all.json --output-split-points {0}/p --emit-subgraphs {0}"),
    ],
    ids=["compile", "mine"],
)
def test_local_workers_and_a_cluster_that_loses_one_agree(
    own_cluster, models, capsys, command, flags
):
    cluster = own_cluster  # whose only worker is the victim, so that it is sure to get jobs
    for folder in ("local", "remote"):
        Path(folder).mkdir()
    local = caller(capsys, command)(*models, *flags.format("local").split(), "-j2")
    victim, address = cluster.add_worker()
    victim.send_signal(signal.SIGSTOP)  # so that it still holds jobs when it dies
    arguments = *models, *flags.format("remote").split(), "--scheduler", cluster.address
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with process(command.__name__, *arguments, **pipes) as running:
        wait_until(lambda: cluster.client.processing()[address])
        assert running.poll() is None
        cluster.add_worker()
        victim.kill()
        table, errors = running.communicate(timeout=120)
    assert (running.returncode, table.replace("remote", "local"), errors) == local
    assert files("remote") == files("local") and len(files("local")) > 3


def test_one_model_on_a_cluster(cluster, models, capsys):
    for output, flags in (("a.gem", []), ("b.gem", ["--scheduler", cluster.address])):
        assert caller(capsys, compile)("m8.mlir", "-o", output, "--no-cache", *flags)[0] == 0
    assert Path("a.gem").read_bytes() == Path("b.gem").read_bytes()


def test_the_python_api_takes_dasks_own_executor(cluster, models):
    module = ge_mlir.load("m8.mlir")
    remote = ge_mlir.compile(module, executor=cluster.client.get_executor(), cache=False)
    local = ge_mlir.compile(module, jobs=1, cache=False)
    assert remote.ok
    assert [g.object_code for g in remote.groups] == [g.object_code for g in local.groups]


def test_a_worker_of_another_build_is_refused(cluster, models, capsys, monkeypatch):
    monkeypatch.setattr(cluster_module, "source_digest", lambda: "another")
    arguments = "m8.mlir", "--no-cache", "--scheduler", cluster.address
    status, _, errors = caller(capsys, compile)(*arguments)
    assert status == 1 and "a Dask worker has another version of ge-mlir" in errors


@pytest.mark.parametrize("queued", [0, 4])
def test_a_scheduler_without_workers_that_goes_away(tmp_path, models, queued):
    with ExitStack() as stack:
        cluster = Cluster(tmp_path, stack)
        arguments = *models, "--scheduler", cluster.address
        running = stack.enter_context(process(mine.__name__, *arguments, stderr=subprocess.PIPE))
        assert "has no workers; waiting for one" in running.stderr.readline()
        ask = cluster.client.run_on_scheduler
        wait_until(lambda: ask(lambda dask_scheduler: len(dask_scheduler.tasks)) >= queued)
        cluster.client.close()
        cluster.scheduler.kill()
        _, errors = running.communicate(timeout=120)
    assert running.returncode == 1 and "Traceback" not in errors
    assert errors.endswith("ge-mine: error: no model could be read\n")


def test_a_scheduler_that_cannot_be_reached(models, capsys, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        status, _, errors = caller(capsys, mine)(*models, "--scheduler", address)
        assert status == 1 and f"cannot reach the Dask scheduler at '{address}'" in errors
        monkeypatch.setitem(sys.modules, "distributed", None)
        status, _, errors = caller(capsys, compile)(*models, "--scheduler", address)
        assert status == 1 and "pip install 'ge-mlir[dask]'" in errors
