"""Runs Lightning, accelerate and Trainer with both classes of loader, on one rank or on several.

python in_frameworks.py CLASS_FOLDERS OUT_DIR
"""

import functools
import json
import os
import sys
import warnings
from pathlib import Path

import accelerate
import lightning
import torch
import transformers
from torch.utils import data
from torchvision import datasets, transforms

import hpcload

SAMPLES = 23


class Pictures(datasets.ImageFolder):
    """Labelled by their numbers."""

    def __init__(self, folder):
        super().__init__(folder, transforms.ToTensor())
        self.samples = [(path, number) for number, (path, _) in enumerate(self.samples[:SAMPLES])]


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 12 * 12, SAMPLES))


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.seen = network(), []

    def training_step(self, batch):
        self.seen.append(batch[1].tolist())
        return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch):
        right = self.net(batch[0]).argmax(1) == batch[1]
        self.log("accuracy", right.float().mean(), sync_dist=True, batch_size=len(right))

    def predict_step(self, batch):
        return batch[1].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.05)


def lightning_trainer(**options):
    ranks = int(os.environ.get("WORLD_SIZE", 1))
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(
        accelerator="cpu", devices=ranks, enable_checkpointing=False, **quiet, **options
    )


def with_lightning(kind, dataset, work):
    model, resumed = Module(), Module()
    trainer = lightning_trainer(max_epochs=2)
    trainer.fit(model, kind(dataset, 4, True), kind(dataset, 4))
    trainer.save_checkpoint(work / "lightning.ckpt")
    resumed.train_dataloader = lambda: kind(dataset, 4, shuffle=True)
    lightning_trainer(max_epochs=3).fit(resumed, ckpt_path=work / "lightning.ckpt")
    return {
        "seen": model.seen + resumed.seen,
        "validated": trainer.validate(resumed, kind(dataset, 4), verbose=False),
        "predicted": trainer.predict(resumed, kind(dataset, 4)),
    }


def with_accelerate(kind, dataset, _work):
    torch.manual_seed(0)
    accelerator = accelerate.Accelerator(cpu=True)
    train, test = accelerator.prepare(kind(dataset, 4, shuffle=True), kind(dataset, 4))
    return {
        "seen": [labels.tolist() for _ in range(2) for _, labels in train],
        "resumed": [labels.tolist() for _, labels in accelerator.skip_first_batches(train, 2)],
        "gathered": [
            n for _, labels in test for n in accelerator.gather_for_metrics(labels).tolist()
        ],
    }


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net, self.seen = network(), []

    def forward(self, images, labels):
        self.seen.append(labels.tolist())
        logits = self.net(images)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def by_name(samples):
    return dict(zip(("images", "labels"), data.default_collate(samples)))


def make_trainer(loader_of, work):
    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(loader_of(shuffle=True))

        def get_eval_dataloader(self, _dataset=None):
            return self.accelerator.prepare(loader_of(shuffle=False))

    arguments = transformers.TrainingArguments(
        *(work / "trainer",),
        **{"use_cpu": True, "num_train_epochs": 2, "save_steps": 4, "save_total_limit": 9},
        **{"per_device_train_batch_size": 4, "report_to": [], "disable_tqdm": True},
    )
    return Trainer(
        Classifier(), arguments, compute_metrics=lambda output: {"count": len(output.label_ids)}
    )


def with_trainer(kind, dataset, work):
    def loader_of(shuffle):
        return kind(dataset, 4, shuffle, collate_fn=by_name, generator=torch.Generator())

    whole, resumed = make_trainer(loader_of, work), make_trainer(loader_of, work)
    whole.train()
    resumed.train(resume_from_checkpoint=str(work / "trainer" / "checkpoint-4"))
    metrics = resumed.evaluate(dataset)
    return {
        "seen": whole.model.seen,
        "resumed": resumed.model.seen,
        "metrics": [metrics["eval_count"], metrics["eval_loss"]],
    }


def refusal(action):
    try:
        action()
    except hpcload.Error as error:
        return str(error)
    return None


def with_our_own_loader(folder, work):
    """In the order that the frameworks start: accelerate leaves its mark on the process."""

    def loader(**options):
        return hpcload.Loader(folder, 4, indices=range(SAMPLES), dtype="float32", **options)

    class Wrapped(data.IterableDataset):
        def __iter__(self):
            return iter(loader(shuffle=True))

    yield refusal(lambda: lightning_trainer().validate(Module(), loader(exact=True), verbose=False))
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=UNDISPATCHED)
    yield refusal(lambda: list(accelerator.prepare(loader())))
    yield refusal(lambda: list(accelerator.prepare(data.DataLoader(Wrapped(), collate_fn=list))))
    yield refusal(lambda: list(accelerator.prepare(loader(shuffle=True))))
    yield refusal(make_trainer(lambda shuffle: loader(shuffle=shuffle), work).train)


UNDISPATCHED = accelerate.DataLoaderConfiguration(dispatch_batches=False)


def main(folder, out):
    warnings.simplefilter("ignore")
    dataset = Pictures(folder)
    opened = []
    sys.addaudithook(lambda event, given: event == "open" and opened.append(str(given[0])))
    results = {}
    own = with_our_own_loader(folder, out)
    for framework in (with_lightning, with_accelerate, with_trainer):
        for kind in (data.DataLoader, hpcload.DataLoader):
            opened.clear()
            name = kind.__module__.partition(".")[0]
            (out / name).mkdir(exist_ok=True)
            result = framework(kind, dataset, out / name)
            # Of a native epoch, Python opens the first file alone.
            result["files read by Python"] = len({path for path in opened if path.endswith(".png")})
            results.setdefault(framework.__name__, {})[name] = result
        if framework is with_lightning:
            results["refusals"] = [next(own)]
    results["refusals"] += own
    results["native with their seeding"] = [
        hpcload.DataLoader(dataset, num_workers=1, worker_init_fn=function).native
        for function in (
            functools.partial(lightning.fabric.utilities.seed.pl_worker_init_function, rank=1),
            functools.partial(transformers.trainer_utils.seed_worker, num_workers=1, rank=1),
        )
    ]
    (out / f"{os.environ.get('RANK', 0)}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
