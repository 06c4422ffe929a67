"""One process on one core beside two, each on its own core, joined by `jax.distributed` (Linux)."""

import argparse
import os
import socket
import subprocess
import sys

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=40_000)
parser.add_argument(
    "--member", nargs=3, help=argparse.SUPPRESS
)  # its process_index, their number, address
options = parser.parse_args()


def launch_processes(count):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, __file__, "--rows", str(options.rows), "--member"]
    members = [subprocess.Popen([*command, str(i), str(count), address]) for i in range(count)]
    if [member.wait() for member in members] != [0] * count:
        sys.exit("a process failed")


def run_member(process_index, count, address):
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[process_index]])
    import jax

    if count > 1:
        jax.distributed.initialize(
            address,
            count,
            process_index,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    from harness import duration, once, row

    import parzax

    import problems  # isort: skip

    x, y, _ = problems.draw(problems.RESERVED["bumps"], options.rows, 0)
    (first, _), (warm, result) = (once(lambda: parzax.bayes_risk(x, y)) for _ in range(2))

    if process_index == 0:
        row(count, f"{duration(warm)} ({duration(first)})", f"{result.risk:.6f}")


if options.member:
    run_member(int(options.member[0]), int(options.member[1]), options.member[2])
else:
    print("| processes | time | risk |\n| --- | --- | --- |", flush=True)
    launch_processes(1)
    launch_processes(2)
