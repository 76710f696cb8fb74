"""Learns super-resolution with Lightning, from pairs of tensors that torch.save wrote.

    python train_lightning.py DATA --devices 2

DATA/lr and DATA/hr hold .pt files of the same names: float32, [channels, height, width], with each
one in hr a whole number of times larger than its partner.
"""

import argparse
from pathlib import Path

import lightning
import torch
from torch import nn

import hpcload


class Pairs(lightning.LightningDataModule):
    """Lightning calls the loader methods on each rank, once its group and its GPU are set."""

    def __init__(self, data: Path, batch_size: int) -> None:
        super().__init__()
        low = sorted((data / "lr").glob("*.pt"))
        if not low:
            raise SystemExit(f"there are no .pt files in {data / 'lr'}")
        self.files = {"lr": low, "hr": [data / "hr" / path.name for path in low]}
        self.batch_size = batch_size

    def train_dataloader(self) -> hpcload.Loader:
        kept = [i for i in range(len(self.files["lr"])) if i % 10 != 0]
        return hpcload.Loader(
            fields=self.files, indices=kept, batch_size=self.batch_size, shuffle=True
        )

    def val_dataloader(self) -> hpcload.Loader:
        held_out = range(0, len(self.files["lr"]), 10)
        return hpcload.Loader(
            fields=self.files, indices=held_out, batch_size=self.batch_size, exact=True
        )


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
    pairs = Pairs(args.data, args.batch_size)
    low, high = (torch.load(pairs.files[name][0], weights_only=True) for name in ("lr", "hr"))
    model = Upscaler(channels=len(low), factor=high.shape[-1] // low.shape[-1])
    trainer = lightning.Trainer(max_epochs=args.epochs, devices=args.devices, logger=False)
    trainer.fit(model, datamodule=pairs, ckpt_path=args.resume)
    if trainer.is_global_zero:
        print(f"validation loss {trainer.callback_metrics['val_loss']:.4f}")


if __name__ == "__main__":
    main()
