"""Correct training loops of many kinds, each wide enough that its arithmetic is skipped."""

import copy
import io
import sys

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

WIDTH, ROWS, STEPS = 256, 96, 12


def mlp(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, WIDTH), nn.LayerNorm(WIDTH), nn.ReLU(True), nn.Linear(WIDTH, outputs)
    )


def train(model, loss_of, after=lambda: None):
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(STEPS):
        loss = loss_of(torch.randn(ROWS + step % 3, WIDTH))
        assert loss.requires_grad and loss.isfinite()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        after()


def gradient_penalty():
    maker, critic = mlp(WIDTH, WIDTH), mlp(WIDTH, 1)

    def loss_of(real):
        mixed = (real + maker(torch.randn_like(real)).detach()).requires_grad_()
        (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        return critic(real).mean() + (slope.norm(dim=1) - 1).square().mean()

    train(critic, loss_of)


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(WIDTH, 4)
        self.experts = nn.ModuleList(mlp(WIDTH, WIDTH) for _ in range(4))

    def mix(self, x):
        shares, chosen = self.router(x).softmax(1).topk(2)
        mixed = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            rows, slots = torch.where(chosen == number)
            mixed.index_add_(0, rows, expert(x[rows]) * shares[rows, slots, None])
        return mixed

    def forward(self, x):
        return checkpoint(self.mix, x, use_reentrant=False)


def checkpointed_experts():
    model = Experts()
    train(model, lambda x: model(x).square().mean())


def moving_averages_and_checkpoints():
    model = mlp(WIDTH, 5)
    average, other = copy.deepcopy(model).requires_grad_(False), copy.deepcopy(model)

    @torch.no_grad()
    def after():
        for mine, slow, slower in zip(
            model.parameters(), average.parameters(), other.parameters(), strict=True
        ):
            slow.lerp_(mine, 0.1)
            slower.data = 0.9 * slower.data + 0.1 * mine.data

    train(model, lambda x: F.mse_loss(model(x), average(x)), after)
    saved = io.BytesIO()
    torch.save([m.state_dict() for m in (average, other, copy.deepcopy(model).double())], saved)
    saved.seek(0)
    assert all(value.isfinite().all() for state in torch.load(saved) for value in state.values())


def half_precision():
    model, scaler = mlp(WIDTH, 300), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(STEPS):
        with torch.autocast("cpu", torch.bfloat16):
            scores = model(torch.randn(ROWS, WIDTH))
            loss = F.cross_entropy(scores, torch.arange(ROWS))
        assert scores.dtype == torch.bfloat16 and not scores.isnan().any()
        scaler.scale(loss).backward()
        if step % 2:
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
    assert scaler.get_scale() == 65536


def hooks_and_a_carried_state():
    model, seen, state = nn.LSTM(WIDTH, WIDTH, 2, batch_first=True, bidirectional=True), [], [None]
    model.register_forward_hook(lambda *call: seen.append(call[2][0].shape))

    def loss_of(x):
        output, last = model(x[:ROWS].view(8, -1, WIDTH), state[0])
        state[0] = tuple(part.detach() for part in last)
        return output.mean()

    train(model, loss_of)
    assert seen == [(8, 12, 2 * WIDTH)] * STEPS


def sampled_actions():
    model = mlp(WIDTH, 8)

    def loss_of(x):
        scores, spread = model(x).chunk(2, 1)
        choice, noise = (
            torch.distributions.Categorical(logits=scores),
            torch.distributions.Normal(scores, spread.exp()),
        )
        return -choice.log_prob(choice.sample()).mean() + noise.rsample().sigmoid().mean()

    train(model, loss_of)


class Picky(nn.Linear):
    def forward(self, x):
        scores = super().forward(x)
        return scores[scores < 0].max()  # no stand-in is negative


def needs_true_values():
    model = Picky(WIDTH, WIDTH)
    train(model, model)


def scripted_and_transformed():
    model = torch.jit.script(mlp(WIDTH, WIDTH))
    train(model, lambda x: model(x).mean())
    plain = mlp(WIDTH, 3)
    train(plain, lambda x: plain(x).mean() + torch.vmap(plain)(x).mean())
    torch.jit.trace(plain, torch.ones(2, WIDTH))


def validation():
    layer = nn.TransformerEncoderLayer(WIDTH, 4, WIDTH, batch_first=True)
    model = nn.Sequential(
        nn.Embedding(500, WIDTH, sparse=False), layer, nn.Linear(WIDTH, 500)
    ).eval()
    with torch.inference_mode():
        for step in range(STEPS):
            scores = model(torch.randint(500, (4, 30 + step % 2)))
            assert 0 <= scores.argmax(-1).max() < 500 and scores.numpy().shape[2] == 500
            assert len(set(scores[0, 0].topk(5).indices.tolist())) == 5


def boxes_with_widths_that_stand_ins_make_negative():
    model = mlp(WIDTH, 2 * WIDTH)

    def loss_of(x):
        middles, halves = model(x).chunk(2, 1)
        left, right = middles - halves.exp(), middles + halves.exp()
        return (right[0] - left[0]).log().mean()

    train(model, loss_of)


def sparse_bags_and_grouped_experts():
    bags = nn.EmbeddingBag(5000, WIDTH, sparse=True)
    experts = nn.Parameter(torch.randn(2, WIDTH, WIDTH))
    optimizer = torch.optim.SparseAdam(bags.parameters())
    for _ in range(STEPS):
        rows = bags(torch.randint(5000, (ROWS, 3)))
        ends = torch.tensor([40, ROWS], dtype=torch.int32)
        optimizer.zero_grad()
        F.grouped_mm(rows, experts, offs=ends).mean().backward()
        assert bags.weight.grad.is_sparse
        optimizer.step()


KINDS = [
    sparse_bags_and_grouped_experts,
    boxes_with_widths_that_stand_ins_make_negative,
    checkpointed_experts,
    moving_averages_and_checkpoints,
    half_precision,
    hooks_and_a_carried_state,
    sampled_actions,
    needs_true_values,
    scripted_and_transformed,
    validation,
    gradient_penalty,
]
for kind in KINDS:
    if kind.__name__ in sys.argv or not sys.argv[1:]:
        kind()
        print("done:", kind.__name__)
