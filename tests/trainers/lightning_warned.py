"""Two ranks, which leave the signal to Lightning's own handler."""

import time

import lightning
import torch
from warned import Counter, save, say


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch, batch_idx):
        if batch_idx == 2:
            self.counter = Counter()
            say("training")
        time.sleep(0.05)
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class Saver(lightning.Callback):
    def on_exception(self, trainer, model, exception):
        save(model.counter, lambda: None)


lightning.Trainer(
    accelerator="cpu",
    devices=2,
    strategy="ddp",
    max_epochs=1,
    callbacks=[Saver()],
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
).fit(Model(), torch.utils.data.DataLoader(torch.rand(100_000, 1), num_workers=2))
