"""One node of a Ray cluster that stays on loopback: `python -m harness.ray_node OPTIONS_AS_JSON`.

Not `ray start`, which binds a second node to the network, and whose dashboard process asks the
cloud metadata addresses where it is, even with the dashboard and the usage statistics turned off.
"""

import json
import sys

from ray._private import accelerators
from ray._private.node import Node
from ray._private.parameter import RayParams


def main(options):
    Node.start_api_server = lambda *_, **__: None
    accelerators.get_all_accelerator_resource_names = set  # A TPU is asked after in the same way.
    settings = RayParams(
        node_ip_address="127.0.0.1",
        object_store_memory=80_000_000,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
        **options,
    )
    node = Node(settings, head="gcs_address" not in options)
    print(node.gcs_address, flush=True)
    sys.stdin.read()  # It ends with whoever started it.


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
