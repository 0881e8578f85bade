"""ABMIL over a whole bag at once, with torch's own dropout and loss: the independent answer for the product's."""

import torch
from torch import nn


class ReferenceHead(nn.Module):
    def __init__(self, width, hidden=512, attention=256, classes=2, dropout=0.0):
        super().__init__()
        self.embed = nn.Linear(width, hidden)
        self.dropout = nn.Dropout(dropout)
        self.attention_tanh = nn.Linear(hidden, attention)
        self.attention_sigmoid = nn.Linear(hidden, attention)
        self.attention_score = nn.Linear(attention, 1)
        self.classifier = nn.Linear(hidden, classes)

    def forward(self, bag):
        hidden = self.dropout(self.embed(bag).relu())
        scores = self.attention_score(self.attention_tanh(hidden).tanh() * self.attention_sigmoid(hidden).sigmoid())
        return self.classifier((scores.softmax(0) * hidden).sum(0))

    def loss(self, bag, label):
        return nn.functional.cross_entropy(self(bag), torch.tensor(label, device=bag.device))


def as_clam_sb(head, dropout=True):
    """Return the state dict under CLAM-SB's names, with the layers that only its training uses."""
    block = f"attention_net.{3 if dropout else 2}"
    names = {
        "embed": "attention_net.0",
        "attention_tanh": f"{block}.attention_a.0",
        "attention_sigmoid": f"{block}.attention_b.0",
        "attention_score": f"{block}.attention_c",
        "classifier": "classifiers",
    }
    state = {f"{names[key.split('.')[0]]}.{key.split('.')[1]}": value for key, value in head.state_dict().items()}
    return state | {"instance_classifiers.0.weight": torch.ones(2, 4), "instance_loss_fn.labels": torch.arange(2)}
