"""What torch.distributed knows about the ranks. The library reads the environment itself."""

from __future__ import annotations

import multiprocessing
import os
import sys
from typing import Any

from hpcload._errors import Error

# A launcher that has started all the ranks also tells the library how many are on this node.
_SIZES = ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE")


def process_group() -> tuple[int, int] | None:
    """The rank and the world size, if there is a group. It never imports torch."""
    dist = sys.modules.get("torch.distributed")
    if dist is None or not dist.is_available() or not dist.is_initialized():
        return None
    return dist.get_rank(), dist.get_world_size()


def group_store(rank: int, world_size: int) -> Any:
    """The process group's key-value store, if these are its ranks and it has one; else None."""
    if process_group() != (rank, world_size):
        return None
    return sys.modules["torch.distributed"].distributed_c10d._get_default_store()


def _local_ranks(world_size: int) -> int:
    """mp.spawn and Lightning start a rank for each GPU on shared CPUs, and do not say how many."""
    spawned = multiprocessing.parent_process() is not None
    counted = "LOCAL_WORLD_SIZE" in os.environ or str(world_size) in map(os.environ.get, _SIZES)
    if counted or not (spawned or "LOCAL_RANK" in os.environ):
        return 0
    torch = sys.modules.get("torch")
    gpus: int = torch.cuda.device_count() if torch else 0
    return min(world_size, gpus or world_size)


def rank_members(rank: int | None, world_size: int | None) -> dict[str, int]:
    """The members of the library's options that place this process."""
    if rank is None and world_size is None:
        rank, world_size = process_group() or (0, 0)
    elif rank is None or world_size is None:
        raise ValueError("give both rank and world_size, or neither")
    elif not 0 <= rank < world_size:
        raise ValueError(f"there is no rank {rank} in a world of {world_size}")
    return {"rank": rank, "world_size": world_size, "local_ranks": _local_ranks(world_size)}


def check_group(rank: int, world_size: int) -> None:
    """Otherwise every rank of a group that started late would train on the same samples."""
    group = process_group()
    if group is not None and group != (rank, world_size):
        raise Error(
            f"the loader was created as rank {rank} of {world_size}, but torch.distributed now "
            f"makes this rank {group[0]} of {group[1]}: create the loader after "
            "init_process_group (in Lightning, in train_dataloader), or pass rank and world_size"
        )
