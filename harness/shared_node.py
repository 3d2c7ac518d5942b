"""Start a node that has this process's files and variables, so a test fits either workspace."""

import os
from contextlib import contextmanager
from unittest.mock import patch

from harness.cluster import ENVIRONMENT, Cluster
from neo_tui.config.settings import ClusterSettings


@contextmanager
def connect_to_shared_node():
    with patch.dict(os.environ, ENVIRONMENT), Cluster() as cluster:
        from neo_tui.runs.cluster.connection import connect_to_cluster, start_run_actor

        cluster.add("shared", apart=False)
        settings = ClusterSettings(cluster.address)
        with connect_to_cluster(settings), start_run_actor("tests", settings, None, ()) as link:
            pack = link._pack
            link._pack = lambda work, args: pack(_with_variables, (dict(os.environ), work, args))
            yield link


async def wait_for_job(workspace, id, timeout):
    return await workspace.jobs[id].wait(timeout)


async def _with_variables(variables, work, args):
    os.environ.update(variables)
    return await work(*args)
