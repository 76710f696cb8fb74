"""Run by test_distributed.py: each rank writes what its loaders did to OUT/RANK.json."""

import json
import sys
from pathlib import Path

import torch.distributed as dist
import torch.multiprocessing as mp

import hpcload


def outcome(loader):
    try:
        seen = [i for _, _, index in loader for i in index.tolist()]
    except hpcload.Error as error:
        return {"error": str(error)}
    return {"rank": loader.rank, "threads": loader.threads, "seen": seen}


def work(rank, data, out):
    options = {"batch_size": 4, "shuffle": True, "return_index": True, "device": "cpu"}
    early = hpcload.Loader(data, **options)
    alone = hpcload.Loader(data, rank=0, world_size=1, **options)
    if rank is None:
        dist.init_process_group("gloo")
    else:
        dist.init_process_group("gloo", f"file://{out}/meeting", rank=rank, world_size=2)
    loaders = {"early": early, "alone": alone, "late": hpcload.Loader(data, **options)}
    results = {name: outcome(loader) for name, loader in loaders.items()}
    Path(out, f"{dist.get_rank()}.json").write_text(json.dumps(results))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    if sys.argv[1] == "spawn":
        mp.spawn(work, sys.argv[2:], nprocs=2)
    else:
        work(None, *sys.argv[2:])
