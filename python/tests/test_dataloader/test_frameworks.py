"""Lightning, accelerate and Trainer build their own loaders from the user's."""

import json
import os
import sys
from pathlib import Path

import pytest

from support import run, torchrun

PROGRAM = Path(__file__).parents[1] / "in_frameworks.py"


@pytest.fixture(scope="module", params=[1, 2], ids=["one-rank", "two-ranks"])
def ranks(request, classes, tmp_path_factory):
    out = tmp_path_factory.mktemp("frameworks")
    launcher = torchrun(2, forked=True) if request.param > 1 else (sys.executable,)
    run(*launcher, PROGRAM, classes, out, cwd=out, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    return [json.loads((out / f"{rank}.json").read_text()) for rank in range(request.param)]


@pytest.mark.parametrize("framework", ["lightning", "accelerate", "trainer"])
def test_results_are_torchs_and_the_path_stays_native(ranks, framework):
    for rank in ranks:
        ours, theirs = (dict(rank[f"with_{framework}"][name]) for name in ("hpcload", "torch"))
        assert ours.pop("files read by Python") == 1 < theirs.pop("files read by Python")
        assert ours == theirs


def test_their_worker_init_fns_keep_the_path_native(ranks):
    assert ranks[0]["native with their seeding"] == [True, True]


def test_each_sample_is_counted_once(ranks):
    for rank in ranks:
        assert rank["with_accelerate"]["hpcload"]["gathered"] == list(range(23))
        assert rank["with_trainer"]["hpcload"]["metrics"][0] == 23


def test_loader_refuses_where_a_framework_would_be_wrong(ranks):
    causes = ["Lightning logs wrong", "cannot gather", "a second time", None, "Trainer can neither"]
    for rank in ranks:
        expected = causes if len(ranks) > 1 else [None] * 4 + causes[4:]
        for refusal, cause in zip(rank["refusals"], expected, strict=True):
            assert refusal is None if cause is None else cause in refusal
            assert refusal is None or "hpcload.DataLoader" in refusal
