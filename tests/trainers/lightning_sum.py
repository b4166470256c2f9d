"""Arguments: the number of hosts, and of processes on each."""

import sys

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch):
        return (self.layer(batch) - 2 * batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def on_train_end(self):
        total = int(self.all_gather(torch.tensor(self.global_rank + 1)).sum())
        sys.stdout.write(
            f"RESULT rank={self.global_rank} world={self.trainer.world_size} sum={total}\n"
        )


lightning.Trainer(
    accelerator="cpu",
    num_nodes=int(sys.argv[1]),
    devices=int(sys.argv[2]),
    max_epochs=1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
).fit(Model(), torch.utils.data.DataLoader(torch.rand(16, 1), batch_size=2))

# A thread of gloo's that still holds a tensor as Python exits would abort the process.
if torch.distributed.is_initialized():
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
