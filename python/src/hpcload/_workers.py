"""Whether a DataLoader can do without its worker processes, given the code that would run in them.

A `worker_init_fn` that only seeds can be stood in for. To know that, it is run on stand-ins, from
which it can read numbers and reach nothing but the functions that seed.
"""

from __future__ import annotations

import builtins
import dis
import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import torch
from torch.utils.data import DataLoader, default_collate, get_worker_info

from hpcload import _ranks
from hpcload._arrays import package_of
from hpcload._torch_datasets import NotNative, Part, origin
from hpcload._watch import objects_in
from hpcload._wrappers import may_stray

# They seed every generator from the worker's seed and the rank.
_SEEDS_BY_RANK = (
    "lightning.fabric.utilities.seed.pl_worker_init_function",
    "lightning_fabric.utilities.seed.pl_worker_init_function",
    "transformers.trainer_utils.seed_worker",
)
_TIMM = "timm.data.loader._worker_init"
_HARMLESS = (int, abs, min, max, np.uint32, np.uint64, np.random.SeedSequence, np.iinfo)
_TRIAL_SEEDS = 0x1234_5678_9ABC_DEF1, 0x2BAD_5EED_0DD5_1DE6


def _refuse(*_arguments: Any) -> NoReturn:
    raise TypeError


def _read_only(value: Any, stand_in: Callable[[Any], Any]) -> Any:
    class ReadOnly:
        __setattr__ = __bool__ = __eq__ = __iter__ = _refuse

        def __getattribute__(self, name: str) -> Any:
            return stand_in(getattr(value, name))

        def __getitem__(self, key: Any) -> Any:
            return stand_in(value[key])

    return ReadOnly()


class _Worker:
    """Notes the seeds that a function would give in one."""

    def __init__(self, loader: DataLoader[Any], number: int, base_seed: int) -> None:
        self.seeds: dict[str, Any] = {}
        self._seed = seed = base_seed + number
        info = SimpleNamespace(id=number, num_workers=loader.num_workers, seed=seed)
        self._known: list[tuple[Any, Any]] = [
            *((function, function) for function in _HARMLESS),
            (torch.manual_seed, lambda seed: self.seeds.update(torch=int(seed))),
            (random.seed, lambda a=seed: self.seeds.update(random=a)),
            (np.random.seed, lambda seed=seed: self.seeds.update(numpy=np.ravel(seed).tolist())),
            (torch.initial_seed, lambda: self.seeds.get("torch", seed)),
            (np.random.get_state, lambda: (None, self.seeds.get("numpy", [seed % 2**31]))),
            (get_worker_info, lambda: info),
            (torch.distributed.is_available, lambda: True),
            (getattr(torch.distributed, "is_initialized", _refuse), _has_group),
            (getattr(torch.distributed, "get_rank", _refuse), _rank),
            *((function, abs) for function in (torch.cuda.manual_seed, torch.cuda.manual_seed_all)),
            (torch.set_num_threads, abs),
        ]

    def stand_in(self, value: Any) -> Any:
        if value is None or isinstance(value, (int, float, str, np.integer)):
            return value
        for known, replacement in self._known:
            if value is known:
                return replacement
        if isinstance(value, partial):
            keywords = {name: self.stand_in(each) for name, each in value.keywords.items()}
            return partial(self.stand_in(value.func), *map(self.stand_in, value.args), **keywords)
        if inspect.ismethod(value):
            return partial(self.stand_in(value.__func__), self.stand_in(value.__self__))
        if origin(value) in _SEEDS_BY_RANK:
            return self._seed_by_rank
        if origin(value) == _TIMM:
            return lambda _, worker_seeding="all": worker_seeding in ("all", "part") or _refuse()
        if inspect.isfunction(value):
            return lambda *arguments, **keywords: self._confined(value)(*arguments, **keywords)
        return _read_only(value, self.stand_in)

    def _seed_by_rank(self, *_arguments: Any, rank: int | None = None, **_keywords: Any) -> None:
        self.seeds["torch"] = self._seed + ((_rank() if rank is None else rank) << 32)

    def _confined(self, function: FunctionType) -> FunctionType:
        code = function.__code__
        steps = dis.get_instructions(code)
        if may_stray(code) or any(
            step.opname == "STORE_DEREF" and step.argval in code.co_freevars for step in steps
        ):
            raise TypeError
        scope = vars(builtins) | function.__globals__
        names = {name: self.stand_in(scope[name]) for name in _names(code) if name in scope}
        names["__builtins__"] = {"__import__": self._import}
        defaults = tuple(map(self.stand_in, function.__defaults__ or ()))
        cells = tuple(CellType(self.stand_in(c.cell_contents)) for c in function.__closure__ or ())
        return FunctionType(code, names, None, defaults, cells)

    def _import(self, name: str, _globals: Any, _locals: Any, members: Any, _level: int) -> Any:
        return self.stand_in(sys.modules[name if members else name.partition(".")[0]])


def _has_group() -> bool:
    return _ranks.process_group() is not None


def _rank() -> int:
    return (_ranks.process_group() or (0, 1))[0]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


def seeds_given(loader: DataLoader[Any], worker: int, base_seed: int) -> dict[str, Any]:
    """By `worker_init_fn`, to "torch", "random" and "numpy"."""
    trial = _Worker(loader, worker, base_seed)
    try:
        if loader.worker_init_fn is not None:
            trial.stand_in(loader.worker_init_fn)(worker)
    except Exception:
        raise NotNative("worker_init_fn does more than seed: do the rest before the loop") from None
    return trial.seeds


def _asks_for_its_worker(functions: list[Any]) -> bool:
    """Whether they, or code that they name outside torch, mention get_worker_info."""
    seen: dict[int, Any] = {}
    while functions:
        value = functions.pop()
        if value is get_worker_info:
            return True
        if id(value) in seen or not callable(value):
            continue
        seen[id(value)] = value
        if isinstance(value, partial):
            functions += [value.func, *value.args, *value.keywords.values()]
        elif inspect.ismethod(value):
            functions += [value.__func__, type(value.__self__)]
        elif inspect.isfunction(value):
            if origin(value).partition(".")[0] not in ("torch", "numpy"):
                if "get_worker_info" in _names(value.__code__):
                    return True
                functions += _named_by(value)
        else:
            functions += getattr(value, "__dict__", {}).values()
            functions += value.__bases__ if inspect.isclass(value) else [type(value)]
    return False


def _named_by(function: FunctionType) -> list[Any]:
    names = set(_names(function.__code__))
    found = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            found.append(cell.cell_contents)
    modules = filter(inspect.ismodule, found)
    return found + [vars(module).get(name) for module in modules for name in names]


def check_workers(loader: DataLoader[Any], parts: list[Part]) -> None:
    own_code = [part.target_transform for part in parts if part.target_transform is not None]
    own_code += [loader.collate_fn] * (loader.collate_fn is not default_collate)
    if _asks_for_its_worker(list(own_code)):
        raise NotNative("collate_fn or target_transform calls get_worker_info: do without it")
    if loader.worker_init_fn is None:
        return

    fixed: set[str] = set()
    for worker in range(loader.num_workers):
        first, second = (seeds_given(loader, worker, seed) for seed in _TRIAL_SEEDS)
        fixed |= {name for name, seed in first.items() if seed == second.get(name)}
    # Our transforms follow the seed of torch's generator. timm's use the other two as well.
    drawing = objects_in(part.transforms for part in parts if part.is_random)
    if fixed and (own_code or "timm" in map(package_of, drawing)):
        raise NotNative(
            f"worker_init_fn gives {min(fixed)} the same seed in every epoch: "
            "derive it from torch.initial_seed()"
        )
