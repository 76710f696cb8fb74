"""The examples, and the loader inside Lightning."""

import os
import re
import sys

import lightning
import pytest
import torch

import hpcload
from support import SOURCE, run, torchrun, write_classes

ON_THE_HOST = {"CUDA_VISIBLE_DEVICES": ""}  # two ranks need not mean two GPUs


def test_ddp_resumed_in_mid_epoch_ends_with_the_same_weights(tmp_path):
    write_classes(tmp_path / "train", 60)
    write_classes(tmp_path / "test", 13)

    def train(checkpoint, *options):
        example = SOURCE / "examples/train_ddp.py", tmp_path, "--checkpoint", tmp_path / checkpoint
        settings = "--epochs=3", "--batch-size=4", "--save-every=5", *options
        return run(*torchrun(2, forked=True), *example, *settings, env=os.environ | ON_THE_HOST)

    assert "on 13 test images" in train("whole.pt")
    assert "accuracy" not in train("resumed.pt", "--stop-after=12")
    assert "resuming in epoch 1 with 6 steps left" in train("resumed.pt")
    whole, resumed = (torch.load(tmp_path / name) for name in ("whole.pt", "resumed.pt"))
    assert whole["step"] == resumed["step"] == 24
    torch.testing.assert_close(resumed["model"], whole["model"], rtol=0, atol=0)


def test_lightning_learns_from_pairs_on_two_ranks(tmp_path):
    torch.manual_seed(0)
    for name in ("lr", "hr"):
        (tmp_path / name).mkdir()
    for i in range(80):
        low = torch.randn(2, 8, 8)
        torch.save(low, tmp_path / "lr" / f"{i}.pt")
        torch.save(torch.kron(low, torch.ones(2, 2)), tmp_path / "hr" / f"{i}.pt")
    example = sys.executable, SOURCE / "examples/train_lightning.py", tmp_path
    options = "--devices=2", "--epochs=8", "--batch-size=4"
    output = run(*example, *options, cwd=tmp_path, env=os.environ | ON_THE_HOST)
    # Pairs that did not match could not get below 1.
    assert float(re.search(r"validation loss (\S+)", output)[1]) < 0.2


class Recorder(lightning.LightningModule):
    def __init__(self, path):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.path, self.seen = path, []

    def train_dataloader(self):
        return hpcload.Loader(self.path, 10, shuffle=True, return_index=True, device="cpu")

    def training_step(self, batch):
        self.seen.append((self.current_epoch, batch[2].tolist()))
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("step", [7, 10], ids=["mid-epoch", "last-step"])
def test_lightning_sets_the_epochs_and_restores_the_position(classes, tmp_path, step):
    def fit(**options):
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1
        )
        model = Recorder(classes)
        trainer = lightning.Trainer(max_epochs=3, accelerator="cpu", callbacks=saver, logger=False)
        trainer.fit(model, **options)
        return model.seen

    loader = Recorder(classes).train_dataloader()
    expected = [(epoch, batch[2].tolist()) for epoch in range(3) for batch in loader]
    assert fit() == expected
    assert fit(ckpt_path=tmp_path / f"step={step}.ckpt") == expected[step:]
