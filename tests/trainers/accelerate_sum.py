import os
import sys

import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=True)
model = torch.nn.Linear(1, 1)
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
accelerator.backward(model(torch.ones(1, 1)).sum())
optimizer.step()
total = accelerator.reduce(torch.tensor([accelerator.process_index + 1]), "sum").item()
# In one write, since a launcher's processes share their output.
sys.stdout.write(
    f"RESULT rank={accelerator.process_index} world={accelerator.num_processes} sum={total}\n"
)
accelerator.end_training()
# A thread of gloo's that frees a tensor while Python is shutting down would abort the process.
sys.stdout.flush()
os._exit(0)
