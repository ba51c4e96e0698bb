"""A plain Lightning script, which knows nothing of stagger. Rank 0 notes each step that it ends."""

import os
import time

import pytorch_lightning as lightning
import torch

STEPS_AFTER_RESTART = 5


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)
        self.steps = 0

    def training_step(self, batch):
        # A signal finds this rank here, and the others in the all-reduce.
        if self.global_rank == 1:
            time.sleep(0.4)
        return self.layer(batch).square().mean()

    def on_train_batch_end(self, *_):
        self.steps += 1
        if os.environ.get("SLURM_RESTART_COUNT") and self.steps == STEPS_AFTER_RESTART:
            self.trainer.should_stop = True
        if self.trainer.is_global_zero:
            with open(f"steps-{os.environ['SLURM_JOB_ID']}", "a") as file:
                print(self.global_step, os.environ["SLURM_JOB_NODELIST"], file=file)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


trainer = lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    devices=1,
    num_nodes=int(os.environ["SLURM_NNODES"]),
    max_epochs=1,
    default_root_dir=f"lightning-{os.environ['SLURM_JOB_ID']}",
    logger=False,
    enable_progress_bar=False,
)
trainer.fit(Regression(), torch.utils.data.DataLoader(torch.ones(30_000, 8), batch_size=4))
