"""Connects to a cluster from your own machine, with mutual TLS.

    eval "$(slipway ray env demo)" && python examples/ray/client.py
"""

import os

import ray

ray.init(os.environ["RAY_ADDRESS"], logging_level="error")


@ray.remote
def square(number):
    return number * number


print("squares:", ray.get([square.remote(number) for number in range(4)]))
