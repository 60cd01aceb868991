"""Tag the words of padded sentences with an LSTM."""
import os

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

WIDTH = int(os.environ.get("WIDTH", 256))
SENTENCES = 24_000
MAX_LEN = 20
TAGS = 9


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(2000, 64, padding_idx=0)
        self.lstm = nn.LSTM(64, WIDTH, batch_first=True)
        self.out = nn.Linear(WIDTH, TAGS)

    def forward(self, tokens, lengths):
        vectors = self.embed(tokens)
        packed = pack_padded_sequence(vectors, lengths, batch_first=True, enforce_sorted=False)
        states, _ = self.lstm(packed)
        states, _ = pad_packed_sequence(states, batch_first=True, total_length=tokens.size(1))
        return self.out(states)


rng = np.random.default_rng(5)
lengths = rng.integers(6, 27, SENTENCES).clip(max=MAX_LEN)
present = np.arange(MAX_LEN) < lengths[:, None]
words = rng.integers(1, 2000, (SENTENCES, MAX_LEN)) * present
labels = np.where(present, words % TAGS, -100)
corpus = TensorDataset(torch.from_numpy(words), torch.from_numpy(lengths), torch.from_numpy(labels))

torch.manual_seed(0)
model = Tagger()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step, (tokens, sizes, tags) in enumerate(DataLoader(corpus, batch_size=16)):
    scores = model(tokens, sizes)
    loss = F.cross_entropy(scores.reshape(-1, TAGS), tags.reshape(-1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 200 == 0:
        print(f"step {step} loss {loss.item():.4f}")
