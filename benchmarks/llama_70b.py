"""A Llama of 70 billion parameters, built from its config and written for CUDA. Only check it."""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments

config = LlamaConfig(
    hidden_size=8192,
    intermediate_size=28672,
    num_hidden_layers=80,
    num_attention_heads=64,
    num_key_value_heads=8,
    vocab_size=128256,
)
settings = TrainingArguments(
    "out", per_device_train_batch_size=2, num_train_epochs=1, bf16=True, report_to=[]
)
model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
model.gradient_checkpointing_enable()
texts = torch.randint(config.vocab_size, (40, 2048))
Trainer(model, settings, train_dataset=[{"input_ids": ids, "labels": ids} for ids in texts]).train()
