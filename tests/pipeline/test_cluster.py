"""Neither the chunk size, nor a cluster, nor a lost worker changes a map."""

import os
import pickle
import signal
import threading
import time
from functools import partial

import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster

import geonudge as gn
from geonudge.maps.passes import Passes, graph
from tests.pipeline.worlds import assert_same_plan, treated, varied

TILES = [(slice(at, at + 1),) for at in range(100)]


@pytest.fixture(scope="module")
def capped(wide):
    nudge = {"choices": [-0.05, -0.1, -0.15], "weights": [1, 1, 1]}
    return varied(wide, "capped", nudge=nudge, budget={"share": 0.15})


@pytest.fixture(scope="module")
def alone(fitted, capped, tmp_path_factory):
    return gn.plan(fitted.result, capped, tmp_path_factory.mktemp("alone"), chunk=100)


def test_caps_hold_over_all_tiles_with_no_seam(alone):
    assert [entry["units"] for entry in alone.summary["nudges"]] == [30_800] * 3
    priority = alone.maps["priority"].to_numpy()
    steps = np.nanmean(np.abs(np.diff(priority, axis=1)), axis=0)
    assert steps[511] < np.quantile(steps, 0.999) and steps[1023] < np.quantile(steps, 0.999)
    assert treated(alone)[:, :512].mean() != pytest.approx(0.15, abs=1e-3)


def test_the_chunk_size_changes_nothing(fitted, capped, alone, tmp_path):
    assert_same_plan(gn.plan(fitted.result, capped, tmp_path, chunk=2000), alone)


def test_a_cluster_that_loses_a_worker_gives_the_same_plan(fitted, capped, alone, tmp_path):
    torch.ones(300, 300) @ torch.ones(300, 300)
    threads = torch.get_num_threads()
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))

        def kill_at_work():
            while not list(tmp_path.glob(".work/*/scored/*")):
                time.sleep(0.01)
            os.kill(victim, signal.SIGKILL)

        threading.Thread(target=kill_at_work, daemon=True).start()
        result = gn.plan(fitted.result, capped, tmp_path, scheduler=cluster.scheduler_address)
        assert victim not in client.run(os.getpid).values()
    assert_same_plan(result, alone)
    assert torch.get_num_threads() == threads


def test_the_graph_holds_a_model_once():
    function = partial(np.take, np.random.default_rng(0).random(5 * 2**17))

    def size(chunks):
        tasks = graph(function, [[tile] for tile in TILES[:chunks]])
        nodes = {key: node for task in tasks for key, node in dict(task.dask).items()}
        return sum(len(pickle.dumps(node)) for node in nodes.values())

    assert 5e6 < size(4) < size(100) < 5.5e6


def test_results_come_in_tile_order_with_inner_threads_capped():
    results = Passes().over("", lambda tile: (tile[0].start, torch.get_num_threads()), TILES)
    assert list(results) == [(at, 1) for at in range(100)]
