"""The README's training script: torchvision's data set, with one import changed."""

import sys

import torch
from torchvision import datasets, transforms

from hpcload import DataLoader  # was: from torch.utils.data import DataLoader

transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.25)])
train, test = (
    DataLoader(datasets.ImageFolder(f"{sys.argv[1]}/{split}", transform), 64, shuffle=True)
    for split in ("train", "test")
)
assert train.native
assert test.native

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 28 * 28, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for images, labels in train:
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
correct = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in test)
print(f"{correct} of {len(test.dataset)} are right")
assert correct > 0.8 * len(test.dataset)
