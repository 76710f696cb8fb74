"""Which seed a loader uses, alone and among ranks."""

import hashlib
import json

import numpy as np
import pytest
import torch

import hpcload
from support import SOURCE, run, torchrun

CROP = hpcload.RandomResizedCrop(8, flip=True)


def make(path, **options):
    defaults = {"shuffle": True, "return_index": True, "transform": CROP, "device": "cpu"}
    return hpcload.Loader(path, 8, **defaults | options)


def digest(batches):
    arrays = b"".join(field.numpy().tobytes() for batch in batches for field in batch)
    return hashlib.sha256(arrays).hexdigest()[:16]


def order(loader):
    return [i for batch in loader for i in batch[-1].tolist()]


@pytest.mark.parametrize("shuffle", [True, False], ids=["order", "crops"])
def test_without_a_seed_batches_follow_torchs(classes, shuffle):
    def epoch(torch_seed, **options):
        torch.manual_seed(torch_seed)
        return digest(make(classes, shuffle=shuffle, **options))

    assert epoch(1) == epoch(1) == epoch(2, seed=1) != epoch(2)


def test_torchs_seed_is_read_at_the_first_iteration_and_no_number_is_drawn(classes):
    loader, expected = make(classes), make(classes, seed=3)
    torch.manual_seed(3)
    generator = torch.get_rng_state()
    assert digest(loader) == digest(expected)
    assert torch.equal(torch.get_rng_state(), generator)
    torch.manual_seed(4)
    assert (digest(loader), loader.seed) == (digest(expected), 3)


@pytest.mark.parametrize("taken", [0, 2])
def test_a_resumed_run_continues_its_order_under_another_torch_seed(classes, taken):
    first = make(classes)
    torch.manual_seed(3)
    batches = [batch for _, batch in zip(range(taken), first)] if taken else []
    state = first.state_dict()

    torch.manual_seed(4)
    resumed = make(classes)
    resumed.load_state_dict(state)
    whole = make(classes, seed=3)
    assert digest([*batches, *resumed, *resumed]) == digest([*whole, *whole])


def test_loaders_side_by_side_must_say_whether_they_keep_in_step(classes):
    first, second = make(classes), make(classes)
    assert order(first) == order(second)
    with pytest.raises(hpcload.Error, match="give both the same seed="):
        list(zip(first, second))

    assert all(digest([a]) == digest([b]) for a, b in zip(*(make(classes, seed=1) for _ in "ab")))
    assert any(digest([a]) != digest([b]) for a, b in zip(*(make(classes, seed=n) for n in (1, 2))))
    for _ in range(2):  # as a notebook's cell is run again
        peek = iter(make(classes))
        next(peek)


def test_a_seed_gives_the_batches_of_release_0_1_0(classes):
    torch.manual_seed(77)
    loader = make(classes, seed=5)
    assert digest([*loader, *loader][2:]) == "b6a8e5f6eb8d99bd"


def test_a_state_that_0_1_0_saved_without_a_seed_continues_its_order(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(12, dtype="<i8"))
    state = (
        "4850434c0100010001e406d99756743b220c00000000000000000000000000000000000000000000000400"
        "00000000000097deb93e0a81e2df"
    )
    torch.manual_seed(77)
    loader = hpcload.Loader(tmp_path / "x.npy", 4, shuffle=True, device="cpu")
    loader.load_state_dict({"hpcload": state})
    assert torch.cat(list(loader)).tolist() == [5, 1, 2, 8, 0, 11, 10, 6]
    assert torch.cat(list(loader)).tolist() == [4, 1, 6, 0, 2, 5, 3, 8, 10, 9, 7, 11]


def test_ranks_without_a_group_agree_or_ask_for_a_seed(classes):
    seen = []
    for rank in range(2):
        torch.seed()
        seen += order(make(classes, rank=rank, world_size=2))
    assert sorted(seen) == list(range(50))

    torch.manual_seed(43)
    with pytest.raises(hpcload.Error, match="seed=43 unless you added the rank"):
        order(make(classes, rank=1, world_size=2))
    assert order(make(classes, rank=1, world_size=2, shuffle=False)) == list(range(1, 50, 2))


def test_the_ranks_of_a_group_agree_on_one_seed(classes, tmp_path):
    run(*torchrun(2, forked=True), SOURCE / "python/tests/seeds.py", classes, tmp_path)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    got = {name: [rank[name] for rank in ranks] for name in ranks[0]}

    errors = [outcome["error"] for outcome in got.pop("given + rank") if "error" in outcome]
    assert len(errors) == 1
    assert "the same seed" in errors[0]
    assert [len(outcome["seen"]) for outcome in got.pop("own data")] == [50, 50]

    for first, second in got.values():
        assert sorted(first["seen"] + second["seen"]) == list(range(50))
    seeds = {name: [outcome["seed"] for outcome in both] for name, both in got.items()}
    assert len(set(seeds.pop("unseeded"))) == 1
    assert seeds == {
        "torch 10 + rank": [10, 10],
        "torch 20 + rank": [20, 20],
        "given": [7, 7],
        "given + rank, in order": [7, 8],
        "0 looks alone": [20, 20],
        "1 looks alone": [21, 21],
        "resumed": [99, 99],
    }
