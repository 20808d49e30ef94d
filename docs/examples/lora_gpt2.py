"""Fine-tunes GPT-2 with LoRA, and loads the adapter into PEFT.

    python lora_gpt2.py                    the hub's GPT-2, on the text of this script
    python lora_gpt2.py MODEL tokens.npy   a folder or a hub name, on rows of tokens

The same from a shell:

    oslo train openai-community/gpt2 --data tokens.npy --lora 8 --lora-targets c_attn ...
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
import transformers

import oslo_opt

BATCH, LENGTH = 4, 64


def tokenize_script(model: str) -> Any:
    text = Path(__file__).read_text()
    tokens = transformers.AutoTokenizer.from_pretrained(model)(text)["input_ids"]
    return np.resize(tokens, (max(len(tokens) // LENGTH, BATCH), LENGTH))


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Fine-tunes GPT-2 with LoRA.")
    parser.add_argument("model", nargs="?", default="openai-community/gpt2")
    parser.add_argument("tokens", nargs="?")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--out", default="adapter")
    options = parser.parse_args(words)
    tokens = np.load(options.tokens) if options.tokens else tokenize_script(options.model)
    data = {"input_ids": tokens}

    whole = oslo_opt.plan(options.model, data, batch=BATCH)
    run = oslo_opt.fit(
        options.model,
        data,
        batch=BATCH,
        lora=8,
        lora_alpha=16,
        lora_targets="c_attn",
        steps=options.steps,
        lr=options.lr,
        shuffle=False,
        out=options.out,
    )
    print(f"peak memory: {run.plan.peak_bytes / 2**20:.1f} MiB with LoRA", end=", ")
    print(f"{whole.peak_bytes / 2**20:.1f} MiB to train every weight")

    base = transformers.AutoModelForCausalLM.from_pretrained(options.model)
    tuned = peft.PeftModel.from_pretrained(base, options.out).eval()
    rows = torch.from_numpy(tokens[:BATCH]).long()
    with torch.no_grad():
        after = tuned(input_ids=rows, labels=rows).loss
        with tuned.disable_adapter():
            before = tuned(input_ids=rows, labels=rows).loss
    print(f"loss in PEFT: {before:.4f} without the adapter, {after:.4f} with it")


if __name__ == "__main__":
    main()
