"""Runs a JSON list of `mldr` commands in one process of a group, to pay for the imports once.

The group's time-out is short, and TraMP is made to outlast it once.
"""

import json
import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist

from mldr.callbacks import infer
from mldr.cli import main
from mldr.vision.trunks import Trunk

TIME_OUT = 10
commands, notes = json.loads(sys.argv[1]), Path(sys.argv[2])
tramp, describe = infer.tramp, Trunk.describe


def slow_tramp(*args, **options):
    infer.tramp = tramp
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=TIME_OUT))
    time.sleep(TIME_OUT + 2)
    return tramp(*args, **options)


def counted(trunk, pixels):
    with (notes / f"described-{os.environ['RANK']}").open("a") as file:
        file.write("." * len(pixels))
    return describe(trunk, pixels)


infer.tramp, Trunk.describe = slow_tramp, counted
for command in commands:
    main(command)
