"""Small tokenizers of the three usual kinds, and text for them."""

import json
import random
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

SIZE = 330
WORDS = "the a rain in Oslo falls on fjord and hill , . naïve 雨 🙂 12345 yes no".split()  # noqa: SIM905
CHATML = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def make_text(words: int, seed: int = 0) -> str:
    draw = random.Random(seed)
    gaps = [" "] * 8 + ["\n", "\n\n", "   ", ""]
    return "".join(draw.choice(WORDS) + draw.choice(gaps) for _ in range(words))


def make_tokenizer(kind: str = "bytes", template: str | None = None) -> Any:
    """As GPT-2's ("bytes"), as Llama 2's ("pieces") or as BERT's ("words")."""
    names = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    names["mask_token"] = "<mask>"
    special = [*names.values(), "<|start|>", "<|end|>"]
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    alphabet = [chr(code) for code in range(32, 127)]
    if kind == "bytes":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:
        is_bert = kind == "words"
        if is_bert:
            tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        else:
            steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
            tokenizer.normalizer = normalizers.Sequence(steps)
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A </s>" if is_bert else "<s> $A",
            "<s> $A </s> $B:1 </s>:1",
            [("<s>", 1), ("</s>", 2)],
        )
    trainer = trainers.BpeTrainer(
        vocab_size=SIZE, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([make_text(500)], trainer)
    inputs = ["input_ids", "attention_mask", *["token_type_ids"] * (kind == "words")]
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, chat_template=template, model_input_names=inputs, **names
    )


def write_records(path: str, records: list[Any]) -> None:
    Path(path).write_text("".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records))


def make_messages(*turns: str) -> list[dict[str, Any]]:
    """From "role: content"."""
    return [dict(zip(("role", "content"), turn.split(": ", 1), strict=True)) for turn in turns]
