"""Resumes Lightning from every checkpoint of a run, and compares the batches. Arguments: dataset, a folder."""

import logging
import sys
import warnings
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import potato_core as potato

warnings.simplefilter("ignore")
logging.disable(logging.INFO)
DATASET, FOLDER, STEPS = potato.open(sys.argv[1]), Path(sys.argv[2]), 9


def augment(batch):
    return batch | {"noise": torch.rand(())}


class Policy(lightning.LightningModule):
    def __init__(self, workers):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.workers, self.seen = workers, []

    def train_dataloader(self):
        return DATASET.torch(cameras=[], batch_size=13, transform=augment, num_workers=self.workers)

    def val_dataloader(self):
        return DATASET.torch(cameras=[], batch_size=40)

    def training_step(self, batch, _):
        self.seen.append((batch["episode"].tolist(), batch["frame"].tolist(), batch["noise"].item()))
        return self.weight * batch["noise"]

    def validation_step(self, batch, _):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(saver=None, start=None, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
    trainer = lightning.Trainer(
        accelerator="cpu", callbacks=saver, enable_checkpointing=bool(saver), **quiet, **options
    )
    trainer.fit(policy := Policy(workers=2 if start else 1), ckpt_path=start)
    return policy.seen, trainer


RUNS = {
    "steps": ({"every_n_train_steps": 1}, {"max_steps": STEPS, "limit_val_batches": 0}),
    "steps and validation": ({"every_n_train_steps": 1}, {"max_epochs": 3}),
    "epochs": ({}, {"max_epochs": 3, "limit_val_batches": 0}),
    "epochs and validation": ({}, {"max_steps": STEPS}),
    "after validation": ({"save_on_train_epoch_end": False}, {"max_epochs": 3}),
    "after each step's validation": ({}, {"max_epochs": 3, "val_check_interval": 1}),
}
wrong, resumed = [], 0
for name, (when, options) in RUNS.items():
    whole, _ = fit(ModelCheckpoint(FOLDER / name, "{step}", save_top_k=-1, **when), **options)
    assert len({noise for *_, noise in whole}) == STEPS
    for file in sorted((FOLDER / name).iterdir()):
        resumed += 1
        if fit(start=file, **options)[0] != whole[int(file.stem.removeprefix("step=")) :]:
            wrong.append(f"{name}, {file.stem}")
for stop in range(1, 5):
    resumed += 1
    fit(max_steps=stop)[1].save_checkpoint(FOLDER / "stopped.ckpt")
    if fit(start=FOLDER / "stopped.ckpt", max_steps=STEPS)[0] != whole[stop:]:
        wrong.append(f"stopped at {stop}")
print(resumed, wrong)
