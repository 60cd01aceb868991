"""Faults whose cause or line is easily mistaken."""

import pytest

TINY_BERT = """
    import transformers
    config = transformers.BertConfig(vocab_size=9, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, num_labels=3)
"""
# The program, its cause, and the start of the line to change.
PROGRAMS = {
    "a new head on a pretrained model": (
        TINY_BERT
        + """
    transformers.BertForSequenceClassification(config).save_pretrained("first")
    second = transformers.BertForSequenceClassification.from_pretrained("first", num_labels=2)
    """,
        "checkpoint-shape",
        "second =",
    ),
    "a collate function that pads only the inputs": (
        """
    import torch
    def collate(rows):
        words, tags = zip(*rows)
        return torch.nn.utils.rnn.pad_sequence(words), torch.stack(tags)
    data = [(torch.ones(n), torch.ones(n)) for n in range(2, 20)]
    list(torch.utils.data.DataLoader(data, 4, collate_fn=collate))
    """,
        "ragged-batch",
        "    return torch.nn",
    ),
    "channels first in Keras": (
        """
    import os
    os.environ["KERAS_BACKEND"] = "jax"
    import keras
    image = keras.Input((3, 32, 32))
    keras.layers.MaxPooling2D()(keras.layers.Conv2D(8, 3)(image))
    """,
        "axis-order",
        "image =",
    ),
    "a replay buffer's rewards against a column": (
        """
    import torch
    net = torch.nn.Linear(2, 3)
    memory = [torch.rand(1, 2) for _ in range(6)]
    with torch.no_grad():
        for state in memory[:1]:
            net(state)
    rewards = torch.rand(6)
    wanted = rewards + net(torch.cat(memory)).max(1, keepdim=True)[0]
    wanted.pow(2).mean().backward()
    """,
        "silent-broadcast",
        "wanted =",
    ),
    "two views joined and never pooled": (
        """
    import torch
    head, x, y = torch.nn.Linear(4, 6), torch.rand(5, 4), torch.arange(5)
    encoder = torch.nn.Linear(4, 4)
    both = torch.stack([encoder(x), encoder(2 * x)], 1)
    torch.nn.functional.cross_entropy(head(both), y)
    """,
        "target-shape",
        "both =",
    ),
    "a head sized by counting": (
        """
    import torch
    names = [str(n) for n in range(7)]
    count = len(names)
    head = torch.nn.Linear(4, count)
    torch.nn.functional.cross_entropy(head(torch.rand(3, 4)), torch.tensor([1, 7, 2]))
    """,
        "label-range",
        "count =",
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_cause_and_the_line(name, check):
    source, cause, line = PROGRAMS[name]
    result = check(source)
    assert result.finding["cause"] == cause
    assert result.lines_to_change[0].startswith(line), result.out


def test_a_model_built_among_a_trainers_arguments_is_resized_through_the_trainer(check):
    result = check("""
        from transformers import (BertConfig, BertForSequenceClassification, BertTokenizer,
                                  Trainer, TrainingArguments)

        words = "[PAD] [UNK] [CLS] [SEP] [MASK] good bad".split()
        tokenizer = BertTokenizer(vocab={word: i for i, word in enumerate(words)})
        config = BertConfig(vocab_size=len(words), hidden_size=12, num_hidden_layers=1)
        tokenizer.add_tokens(["<url>"])
        texts = ["good <url>" if i == 30 else "good bad" for i in range(40)]
        trainer = Trainer(
            BertForSequenceClassification(config),
            TrainingArguments("out", report_to="none", disable_tqdm=True),
            train_dataset=[{**tokenizer(text), "label": 0} for text in texts],
        )
        trainer.train()
    """)
    assert "`trainer.model.resize_token_embeddings(len(tokenizer))`" in result.finding["help"]
