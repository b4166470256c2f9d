"""Trains a small network from the time BEGIN for SECONDS, and prints the number of steps."""

import sys
import time

import torch

begin, seconds = map(float, sys.argv[1:])
layers = [torch.nn.Linear(784, 512), torch.nn.ReLU(), torch.nn.Linear(512, 512), torch.nn.ReLU()]
model = torch.nn.Sequential(*layers, torch.nn.Linear(512, 10))
optimizer = torch.optim.Adam(model.parameters())
images, labels = torch.randn(128, 784), torch.randint(10, (128,))

steps = 0
time.sleep(max(begin - time.time(), 0))
while time.time() < begin + seconds:
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
    steps += 1
print(steps)
