"""Each rank works on its own share, and rank 0 gathers the results, as a training job gathers gradients.

    slipway run train --image python:3.12 --nodes 2 --working-dir examples/train -- python3 train.py

It needs no PyTorch, but finds the other ranks by the variables that torch.distributed reads.
"""

import os
import socket
import time

rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
master = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))


def patiently(call):
    """The pods start a moment apart, and their names take a moment more to resolve."""
    for _ in range(600):
        try:
            return call()
        except OSError:
            time.sleep(0.2)
    return call()


share = sum(range(rank, 1000, world))
print(f"rank {rank} of {world} has {share}")
if rank == 0:
    with patiently(lambda: socket.create_server(master)) as server:
        others = [int(server.accept()[0].makefile().read()) for _ in range(world - 1)]
    print(f"{world} ranks agree on {share + sum(others)}")
else:
    with patiently(lambda: socket.create_connection(master)) as connection:
        connection.sendall(str(share).encode())
