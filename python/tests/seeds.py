"""Run by test_seeds.py on two gloo ranks: each writes what its loaders gave to OUT/RANK.json."""

import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import hpcload

data, out = sys.argv[1:]
dist.init_process_group("gloo")
rank, results = dist.get_rank(), {}


def make(**options):
    return hpcload.Loader(data, 5, **{"shuffle": True, "return_index": True} | options)


def note(name, loader):
    try:
        seen = [i for _, _, index in loader for i in index.tolist()]
        results[name] = {"seed": loader.seed, "seen": seen}
    except hpcload.Error as error:
        results[name] = {"error": str(error)}


torch.seed()
note("unseeded", make())
for seed in (10, 20):
    loader = make()
    torch.manual_seed(seed + rank)
    note(f"torch {seed} + rank", loader)
note("given", make(seed=7))
note("given + rank", make(seed=7 + rank))
note("given + rank, in order", make(seed=7 + rank, shuffle=False))
note("own data", make(seed=7 + rank, rank=0, world_size=1))

hpcload._seed._RANK_ZERO_WAIT_SECONDS = 0.1
for looker in range(2):
    dist.barrier()
    loader = make()
    if rank == looker:
        next(iter(loader))
        loader.set_epoch(0)
    dist.barrier()
    note(f"{looker} looks alone", loader)

resumed = make()
resumed.load_state_dict(make(seed=99, rank=0, world_size=1).state_dict())
note("resumed", resumed)

Path(out, f"{rank}.json").write_text(json.dumps(results))
dist.barrier()
dist.destroy_process_group()
