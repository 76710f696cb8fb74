"""Learns super-resolution with Lightning, from pairs of tensors that torch.save wrote.

    python train_lightning.py DATA --devices 2

DATA/lr and DATA/hr hold .pt files of the same names: float32, [channels, height, width], with each
one in hr a whole number of times larger than its partner.
"""

import argparse
from pathlib import Path
from typing import cast

import lightning
import torch
from torch import nn
from torch.utils.data import Dataset, random_split

import hpcload


def find_pairs(data: Path) -> hpcload.Dataset:
    low = sorted((data / "lr").glob("*.pt"))
    if not low:
        raise SystemExit(f"there are no .pt files in {data / 'lr'}")
    return hpcload.Dataset(fields={"lr": low, "hr": [data / "hr" / path.name for path in low]})


class Upscaler(lightning.LightningModule):
    def __init__(self, channels: int, factor: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(channels, 32, 3, padding=1),
            nn.GELU(),
            nn.Conv2d(32, channels * factor**2, 3, padding=1),
            nn.PixelShuffle(factor),
        )

    def loss(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        return nn.functional.mse_loss(self.layers(batch["lr"]), batch["hr"])

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.loss(batch)

    def validation_step(self, batch: dict[str, torch.Tensor]) -> None:
        self.log("val_loss", self.loss(batch), batch_size=len(batch["lr"]), sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=3e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=16, help="on each device")
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--resume", type=Path, metavar="CHECKPOINT")
    args = parser.parse_args()

    lightning.seed_everything(0)
    pairs = find_pairs(args.data)
    kept, held_out = random_split(cast("Dataset[object]", pairs), [0.9, 0.1])
    train = hpcload.DataLoader(kept, args.batch_size, shuffle=True)
    val = hpcload.DataLoader(held_out, args.batch_size)
    low, high = pairs[0]["lr"], pairs[0]["hr"]
    model = Upscaler(channels=len(low), factor=high.shape[-1] // low.shape[-1])
    trainer = lightning.Trainer(max_epochs=args.epochs, devices=args.devices, logger=False)
    trainer.fit(model, train, val, ckpt_path=args.resume)
    if trainer.is_global_zero:
        print(f"validation loss {trainer.callback_metrics['val_loss']:.4f}")


if __name__ == "__main__":
    main()
