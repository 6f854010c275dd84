"""A Dask cluster gives the local results, and loses nothing when a part of it is killed."""

import contextlib
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import distributed
from invocations import process, untimed, without_path
from stored_files import ROOT

import bcnoise
from tests.workflows.test_study import STUDY


@contextlib.contextmanager
def dask_worker(address, folder):
    folder.mkdir()
    words = ["-m", "distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny", "--no-dashboard"]
    words += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen([sys.executable, *words], cwd=folder, stderr=subprocess.DEVNULL) as worker:
        try:
            yield worker
        finally:
            worker.kill()


def test_dask_gives_the_local_results_also_after_a_worker_is_killed(tmp_path, blank_figures):
    shutil.copy(ROOT / "bcnoise/experts/bundled/Pendulum-v1.safetensors", "expert.safetensors")
    sweep = {"env": "Pendulum-v1", "expert": "expert.safetensors", "sigmas": [0, 0.3], "episodes": 25, "seeds": 10}
    study = STUDY | {"methods": "dart", "sigmas": 0.5, "seeds": 1}
    local = bcnoise.sweep(workers=1, **sweep), bcnoise.study(**study)
    with (
        ThreadPoolExecutor() as thread,
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        dask_worker(cluster.scheduler_address, tmp_path / "a") as doomed,
        dask_worker(cluster.scheduler_address, tmp_path / "b") as survivor,
    ):
        while len(cluster.scheduler.workers) < 2:
            assert doomed.poll() is survivor.poll() is None
            time.sleep(0.05)
        running = thread.submit(bcnoise.sweep, scheduler=cluster.scheduler_address, out="remote", **sweep)
        while len(list(Path("remote/tasks").glob("curve*"))) < 2 and not running.done():
            time.sleep(0.01)
        Path("expert.safetensors").unlink()  # the workers are sent all that they need
        doomed.kill()
        assert len(list(Path("remote/tasks").glob("curve*"))) < 21
        assert without_path(running.result(timeout=120)) == without_path(local[0])
        remote = bcnoise.study(scheduler=cluster.scheduler_address, **study)
        assert untimed(without_path(remote)) == untimed(without_path(local[1]))


def test_a_lost_scheduler_is_one_message_and_loses_no_finished_task(tmp_path, cli, blank_figures):
    words = ["-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1", "--port", "0", "--no-dashboard"]
    words += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", "scheduler.json"]
    with subprocess.Popen([sys.executable, *words], stderr=subprocess.DEVNULL) as scheduler:
        try:
            with distributed.Client(scheduler_file="scheduler.json") as client:
                address = client.scheduler.address
            with dask_worker(address, tmp_path / "a"), ThreadPoolExecutor() as thread:
                line = "sweep --env Pendulum-v1 --sigmas 0 --episodes 25 --seeds 300 --out remote --scheduler"
                running = thread.submit(process, line, address)
                while not list(Path("remote/tasks").glob("curve*")) and not running.done():
                    time.sleep(0.01)
                scheduler.kill()
                outcome = running.result()
        finally:
            scheduler.kill()
    assert outcome.status == 1 and "is gone" in outcome.err and "--resume remote" in outcome.err
    assert "Traceback" not in outcome.err, outcome.err
    assert list(Path("remote/tasks").glob("curve*"))
