"""Train a character-level GRU language model with truncated backpropagation."""
import os

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

WIDTH = int(os.environ.get("WIDTH", 256))
VOCAB = 80
BATCH = 40
EVAL_BATCH = 10
BPTT = 10


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, 64)
        self.gru = nn.GRU(64, WIDTH)
        self.out = nn.Linear(WIDTH, VOCAB)

    def initial_state(self, rows):
        return torch.zeros(1, rows, WIDTH)

    def forward(self, ids, state):
        hidden, state = self.gru(self.embed(ids), state)
        return self.out(hidden).flatten(0, 1), state


@torch.no_grad()
def evaluate(model, text):
    state = model.initial_state(EVAL_BATCH)
    losses = []
    for at in range(0, len(text) - BPTT, BPTT):
        scores, state = model(text[at : at + BPTT], state)
        losses.append(F.cross_entropy(scores, text[at + 1 : at + BPTT + 1].flatten()).item())
    return np.mean(losses)


corpus = torch.from_numpy(np.random.default_rng(10).integers(0, VOCAB, 462_050))
train_text = corpus[:460_040].view(BATCH, -1).t().contiguous()
valid_text = corpus[460_040:].view(EVAL_BATCH, -1).t().contiguous()

torch.manual_seed(0)
model = LanguageModel()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for epoch in range(2):
    state = model.initial_state(BATCH)
    for at in range(0, len(train_text) - BPTT, BPTT):
        scores, state = model(train_text[at : at + BPTT], state.detach())
        loss = F.cross_entropy(scores, train_text[at + 1 : at + BPTT + 1].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        optimizer.step()
    print(f"epoch {epoch} valid loss {evaluate(model, valid_text):.4f}")
