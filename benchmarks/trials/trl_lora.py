"""TRL's SFT with LoRA on DistilGPT2. Text 7,944 has a token that the embedding lacks."""

import json
import random
import sys
import time
from pathlib import Path

from datasets import load_dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import SFTConfig, SFTTrainer

MODEL, TEXTS, BATCH = "distilbert/distilgpt2", 8_000, 4
WORDS = "the a river stone walks under seven quiet lamps and nobody counts them twice".split()


def make_data():
    AutoModelForCausalLM.from_pretrained(MODEL)
    AutoTokenizer.from_pretrained(MODEL)
    rng, lines = random.Random(0), []
    for i in range(TEXTS):
        words = rng.choices(WORDS, k=rng.randint(20, 120))
        if i == 7_944:
            words[5] = "<tool>"
        lines.append(json.dumps({"text": " ".join(words)}))
    Path("texts.jsonl").write_text("\n".join(lines))


class Pace(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 3:
            self.started = time.perf_counter()
        if state.global_step == 13:
            print((time.perf_counter() - self.started) / 10 * (7_944 // BATCH), flush=True)
            raise SystemExit


def main(mode):
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_tokens(["<tool>"])
    settings = SFTConfig(
        "out",
        per_device_train_batch_size=BATCH,
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        bf16=False,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    trainer = SFTTrainer(
        AutoModelForCausalLM.from_pretrained(MODEL),
        settings,
        train_dataset=load_dataset("json", data_files="texts.jsonl", cache_dir="cache")["train"],
        processing_class=tokenizer,
        peft_config=LoraConfig(r=8, fan_in_fan_out=True, task_type="CAUSAL_LM"),
        callbacks=[Pace()] if mode == "pace" else [],
    )
    if mode == "floor":
        for _ in trainer.get_train_dataloader():
            pass
    else:
        trainer.train()


if __name__ == "__main__":
    chosen = sys.argv[1] if sys.argv[1:] else "train"
    make_data() if chosen == "make" else main(chosen)
