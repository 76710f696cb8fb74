"""Trains an image classifier on several ranks, and resumes in mid-epoch after an interruption.

    torchrun --nproc-per-node 2 train_ddp.py DATA --checkpoint run.pt

DATA is a folder or a pack with train/ and test/, each holding a folder for every class. Run the
same command again to resume, with another number of ranks if you like.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import hpcload

NORMALIZE = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    parser.add_argument("--stop-after", type=int, metavar="STEPS", help="as a time limit would")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=64, help="on each rank")
    parser.add_argument("--size", type=int, default=28, help="of the images, after cropping")
    return parser.parse_args()


def make_model(classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(7),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, classes),
    )


def train(model: nn.Module, loader: hpcload.Loader, args: argparse.Namespace) -> bool:
    """Returns whether it got to the end."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    step = 0
    if args.checkpoint.exists():
        saved = torch.load(args.checkpoint, map_location=loader.device, weights_only=True)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["loader"])
        step = saved["step"]
        report(f"resuming in epoch {loader.epoch} with {loader.steps_left} steps left")

    def save() -> None:
        if dist.get_rank() == 0:  # the loader's state is the same on every rank
            state = {
                "model": model.state_dict(),
                "optimizer": optimizer.state_dict(),
                "loader": loader.state_dict(),
                "step": step,
            }
            torch.save(state, f"{args.checkpoint}.partial")
            os.replace(f"{args.checkpoint}.partial", args.checkpoint)

    parallel = nn.parallel.DistributedDataParallel(model)
    for _ in range(loader.epoch, args.epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(parallel(images), labels)
            torch.autograd.backward(loss)
            optimizer.step()
            step += 1
            if step % args.save_every == 0:
                save()
            if step == args.stop_after:
                return False
    save()
    return True


@torch.no_grad()
def evaluate(model: nn.Module, loader: hpcload.Loader) -> None:
    totals = torch.zeros(2, dtype=torch.int64, device=loader.device)
    for images, labels in loader:
        totals[0] += (model(images).argmax(1) == labels).sum()
        totals[1] += len(labels)
    dist.all_reduce(totals)
    correct, seen = totals.tolist()
    report(f"accuracy {correct / seen:.1%} on {seen} test images")


def report(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def main() -> None:
    args = parse_arguments()
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    torch.manual_seed(0)

    # Created now, the loaders take their ranks from the group, and their seed and GPU from torch.
    train_loader = hpcload.Loader(
        args.data / "train",
        batch_size=args.batch_size,
        shuffle=True,
        transform=hpcload.RandomResizedCrop(args.size, scale=(0.7, 1.0), flip=True),
        normalize=NORMALIZE,
    )
    test_loader = hpcload.Loader(
        args.data / "test",
        batch_size=args.batch_size,
        exact=True,
        transform=hpcload.CenterCrop(args.size, resize=args.size),
        normalize=NORMALIZE,
    )
    model = make_model(len(train_loader.classes)).to(train_loader.device)
    if train(model, train_loader, args):
        evaluate(model, test_loader)
        report(f"waited {train_loader.stats()['wait_seconds']:.2f} s for data")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
