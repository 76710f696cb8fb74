"""Where a framework would get wrong results from a Loader, which divides the samples itself."""

from __future__ import annotations

import sys
import traceback

from hpcload._errors import Error


def _callers() -> list[str]:
    """The modules on the stack outside this package, the nearest first."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return [module for module in modules if module.partition(".")[0] != "hpcload"]


def _under_accelerate() -> bool:
    state = sys.modules.get("accelerate.state")
    return state is not None and bool(state.PartialState._shared_state)


def check_framework(world_size: int, leftover: bool, exact: bool, shuffle: bool) -> None:
    """`leftover`: the samples in use do not divide among the ranks."""
    callers = _callers()
    nearest = callers[0] if callers else ""
    if nearest.startswith("transformers.trainer"):
        cause = "Trainer can neither resume a Loader nor count its samples"
    elif world_size > 1 and "accelerate.data_loader" in callers:
        cause = "accelerate would divide this Loader's samples among the ranks a second time"
    elif leftover and (exact or not shuffle) and _under_accelerate():
        cause = (
            "accelerate cannot gather this Loader's samples, which do not divide among the ranks"
        )
    elif leftover and exact and nearest.startswith(("lightning.", "pytorch_lightning.")):
        cause = "Lightning logs wrong means when `exact` gives the ranks unequal numbers of samples"
    else:
        return
    raise Error(f"{cause}: use hpcload.DataLoader(hpcload.Dataset(...))")
