"""Ranks under PyTorch's launchers."""

import json
import sys
from pathlib import Path

import hpcload
from support import run, torchrun

PROGRAM = Path(__file__).with_name("ranks.py")


def results(folder):
    ranks = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]
    return {name: [rank[name] for rank in ranks] for name in ranks[0]}


def assert_shared(outcomes, classes):
    assert [outcome["rank"] for outcome in outcomes] == [0, 1]
    assert [len(outcome["seen"]) for outcome in outcomes] == [25, 25]
    assert sorted(outcomes[0]["seen"] + outcomes[1]["seen"]) == list(range(50))
    undivided = hpcload.Loader(classes, 4, output="numpy").threads
    assert outcomes[0]["threads"] <= (undivided + 1) // 2


def test_torchrun_gives_the_ranks_before_and_after_the_group(classes, tmp_path):
    run(*torchrun(2), PROGRAM, "torchrun", classes, tmp_path)
    got = results(tmp_path)
    assert_shared(got["early"], classes)
    assert got["late"] == got["early"]
    assert [len(outcome["seen"]) for outcome in got["alone"]] == [50, 50]


def test_spawn_needs_the_group_and_one_that_comes_later_is_an_error(classes, tmp_path):
    run(sys.executable, PROGRAM, "spawn", classes, tmp_path)
    got = results(tmp_path)
    assert_shared(got["late"], classes)
    for rank, outcome in enumerate(got["early"]):
        assert (
            f"rank 0 of 1, but torch.distributed now makes this rank {rank} of 2"
            in outcome["error"]
        )
    assert [len(outcome["seen"]) for outcome in got["alone"]] == [50, 50]
