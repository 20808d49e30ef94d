"""What becomes of each kind of text. These call the tokenizer's module, to start Python once."""

import bz2
import gzip
import json
import lzma
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file
from transformers import AutoTokenizer, ByT5Tokenizer

from oslo_opt import OsloError
from oslo_opt._text import job
from texts import CHATML, SIZE, make_messages, make_text, make_tokenizer, write_records

GPT2 = {"model_type": "gpt2"}
BERT = {"model_type": "bert", "architectures": ["BertForMaskedLM"]}
CLASSIFIER = {"model_type": "bert", "architectures": ["BertForSequenceClassification"]}
T5 = {"model_type": "t5", "architectures": ["T5ForConditionalGeneration"]}
END = 2


class Result:
    def __init__(
        self,
        data: Any,
        tokenizer: Any = None,
        config: dict[str, Any] = GPT2,
        output: str = "out.safetensors",
        **settings: Any,
    ) -> None:
        """`data` is a file's name, or records."""
        if not isinstance(data, str):
            write_records("data.jsonl", data)
        (tokenizer or make_tokenizer()).save_pretrained("tokenizer")
        self.tokenizer = AutoTokenizer.from_pretrained("tokenizer")
        usual = {"sequence": 200, "pack": False, "for_prediction": False}
        reply = job.run(
            dict.fromkeys(["inputs", "vocabulary", "blank", "watched"])
            | {"config": json.dumps({"vocab_size": 400} | config), "set": [], "added": []}
            | {"settings": {"target_sequence": None, "mask_rate": None} | usual | settings}
            | {"tokenizer": b"tokenizer".hex(), "output": output.encode().hex()}
            | {"files": [(data if isinstance(data, str) else "data.jsonl").encode().hex()]}
        )
        self.summary, self.overrides = "\n".join(reply["summary"]), reply["set"]
        is_array = output.endswith(".npy")
        self.columns = {"input_ids": np.load(output)} if is_array else load_file(output)

    def encode(self, text: str, **options: Any) -> list[int]:
        return self.tokenizer(text, **options).input_ids

    @property
    def rows(self) -> list[list[int]]:
        pairs = zip(self.columns["input_ids"], self.columns["attention_mask"], strict=True)
        return [ids[mask == 1].tolist() for ids, mask in pairs]

    @property
    def answers(self) -> list[list[str]]:
        """For each row, the text of each run of labels."""
        assert (self.columns["labels"] == self.columns["input_ids"])[
            self.columns["labels"] >= 0
        ].all()
        rows = []
        for labels in self.columns["labels"]:
            runs = np.split(labels, np.flatnonzero(np.diff(labels >= 0)) + 1)
            rows.append([spell(self.tokenizer, run) for run in runs if run[0] >= 0])
        return rows


def spell(tokenizer: Any, ids: Any) -> str:
    text = "".join(tokenizer.convert_ids_to_tokens(ids.tolist()))
    return text.translate(str.maketrans("ĠĊ▁", " \n "))


def refusal(data: Any, *arguments: Any, **settings: Any) -> str:
    with pytest.raises(OsloError) as caught:
        Result(data, *arguments, **settings)
    assert not [name for name in os.listdir() if "out." in name]
    return str(caught.value)


@pytest.mark.parametrize("kind", ["bytes", "pieces", "words"])
def test_a_long_file_has_the_tokens_of_its_whole_text(kind: str) -> None:
    text = make_text(12_000) + "雨🙂" * 10_000 + make_text(6_000, seed=1)
    Path("book.txt").write_text(text)
    result = Result("book.txt", make_tokenizer(kind))
    wanted = result.encode(text) + [END] * (kind != "words")
    assert [token for row in result.rows for token in row] == wanted
    assert f"1 document, {len(wanted):,} tokens, {len(result.rows)} rows of 200" in result.summary


def test_documents_keep_their_order_and_their_own_rows() -> None:
    texts = ["rain in Oslo", "", make_text(30), " \n", "yes"]
    result = Result([{"id": 7, "text": text} for text in texts], sequence=16)
    documents = [[*result.encode(text), END] for text in texts if text.strip()]
    pieces = [each[at : at + 16] for each in documents for at in range(0, len(each) - 1, 16)]
    assert result.rows == pieces
    for piece, labels in zip(pieces, result.columns["labels"].tolist(), strict=True):
        assert labels == [-100, *piece[1:], *[-100] * (16 - len(piece))]
    assert "dropped 2 records with no text (first at data.jsonl:2)" in result.summary


def test_packing_keeps_each_sample_whole() -> None:
    records = [{"text": make_text(1 + seed % 40, seed)} for seed in range(1500)]
    records += [{"prompt": make_text(3, seed), "completion": "yes"} for seed in range(100)]
    apart, packed = Result(records, sequence=48), Result(records, sequence=48, pack=True)
    pairs = zip(apart.rows, apart.columns["labels"].tolist(), strict=True)
    wanted = [(ids, labels[: len(ids)]) for ids, labels in pairs]
    ids, labels, positions = (
        packed.columns[name].flatten() for name in ("input_ids", "labels", "position_ids")
    )
    starts = np.flatnonzero(positions == 0)[1:]
    assert all((each == range(len(each))).all() for each in np.split(positions, starts))
    samples = zip(np.split(ids, starts), np.split(labels, starts), strict=True)
    assert sorted((a.tolist(), b.tolist()) for a, b in samples if len(a) > 1) == sorted(wanted)
    assert (labels[positions == 0] == -100).all()
    assert "attention_mask" not in packed.columns
    assert len(ids) < 1.05 * sum(map(len, apart.rows))


def test_tokens_alone_lie_end_to_end() -> None:
    texts = [make_text(9, seed) for seed in range(5)]
    result = Result([{"text": text} for text in texts], output="out.npy", sequence=16)
    stream = [token for text in texts for token in [*result.encode(text), END]]
    rest = len(stream) % 16
    assert result.columns["input_ids"].flatten().tolist() == stream[:-rest]
    assert f"dropped the last {rest} tokens" in result.summary


CHAT = make_messages(
    "system: hill", "user: rain", "assistant: rain", "user: and", "assistant: <think>a</think>no"
)
# Each has a habit of a well-known family's template.
TEMPLATES = {
    "plain": (CHATML, [["rain<|end|>\n", "<think>a</think>no<|end|>\n"]]),
    "generation markers": (
        "{% for m in messages %}<|start|>{% if m.role == 'assistant' %}{% generation %}"
        "{{ m.content }}<|end|>{% endgeneration %}{% else %}{{ m.content }}{% endif %}."
        "{% endfor %}",
        [["rain<|end|>", "<think>a</think>no<|end|>"]],
    ),
    "no generation prompt": (
        "{% for m in messages %}{{ m.role }}:\n{{ m.content }}</s>{% endfor %}",
        [["rain</s>", "<think>a</think>no</s>"]],
    ),
    "closes the whole text": (
        CHATML.replace("{% endif %}", "{% else %}</s>{% endif %}"),
        [["rain<|end|>\n", "<think>a</think>no<|end|>\n</s>"]],
    ),
    "prompts with more than it writes": (
        CHATML.replace("assistant\n", "assistant\n<think>"),
        [["rain<|end|>\n", "a</think>no<|end|>\n"]],
    ),
    "rewrites earlier turns": (
        CHATML.replace("{{ m.content }}", "{{ '!' * (loop.last and loop.index % 2) ~ m.content }}"),
        [["!rain<|end|>\n"], ["!<think>a</think>no<|end|>\n"]],
    ),
    "moves the system's turn to an open question": (
        "{% for m in messages[1:] %}{% if m.role == 'user' %}<|start|>"
        "{{ messages[0].content * loop.last }}{{ m.content }}<|end|>{% else %}{{ m.content }}</s>"
        "{% endif %}{% endfor %}{% if add_generation_prompt %}{% endif %}",
        [["rain</s>", "<think>a</think>no</s>"]],
    ),
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_only_the_answers_count(name: str) -> None:
    template, answers = TEMPLATES[name]
    result = Result([{"messages": CHAT}], make_tokenizer(template=template))
    assert result.answers == answers
    assert result.rows[-1] == result.tokenizer.apply_chat_template(CHAT)["input_ids"]
    assert ("split 1 record by turn" in result.summary) == (len(answers) > 1)


def test_roles_as_people_type_them() -> None:
    records = [{"messages": make_messages("User: rain", " Assistant : yes")}]
    assert Result(records, make_tokenizer(template=CHATML)).answers == [["yes<|end|>\n"]]


def test_a_tokenizer_that_has_no_offsets() -> None:
    result = Result([{"messages": CHAT}], ByT5Tokenizer(chat_template=CHATML))
    assert result.answers == TEMPLATES["plain"][1]


def test_tools_weights_and_prompts_of_several_turns() -> None:
    call = {"type": "function", "function": {"name": "sky", "arguments": '{"at": "Oslo"}'}}
    calling = make_messages("user: rain", "tool: 12", "assistant: yes", "user: the end")
    calling.insert(1, {"role": "assistant", "content": None, "tool_calls": [call]})
    parts = [{"type": "text", "text": "fj"}, {"type": "text", "text": "ord"}]
    records = [
        {"messages": calling},
        {"messages": [*CHAT[:2], CHAT[2] | {"weight": 0}, CHAT[3], CHAT[2] | {"content": parts}]},
        {"prompt": CHAT[:4], "completion": make_messages("assistant: hill")},
        {"prompt": "rain", "completion": "no", "messages": None},
        {"messages": CHAT[:2]},
    ]
    result = Result(records, make_tokenizer(template=CHATML))
    assert result.answers == [
        ['{"name": "sky", "arguments": {"at": "Oslo"}}<|end|>\n', "yes<|end|>\n"],
        ["fjord<|end|>\n"],
        ["hill<|end|>\n"],
        ["no<|end|>\n"],
    ]
    assert "dropped 1 record with no answer (first at data.jsonl:5)" in result.summary


def test_prompts_without_a_template_and_what_is_cut() -> None:
    long = make_text(40)
    pairs = [("the rain ", "falls"), (long, "no"), ("a", long), ("a", long)]
    result = Result([{"source": a, "target": b} for a, b in pairs], sequence=16)
    assert result.answers[0] == [" falls</s>"]
    whole = [*result.encode("a" + long), END]
    assert result.rows == [[*result.encode("the rain falls"), END], whole[:16], whole[:16]]
    assert result.summary.splitlines()[1:] == [
        "dropped 1 record with no answer in the first 16 tokens (first at data.jsonl:2)",
        f"truncated 2 records to 16 tokens, losing {2 * len(whole) - 32} tokens"
        " (first at data.jsonl:3)",
    ]


def test_prediction_has_one_row_for_each_record() -> None:
    long = make_text(99)
    records = [{"text": ""}, {"text": long}, {"prompt": "rain"}, {"messages": CHAT[:2]}]
    result = Result(records, make_tokenizer(template=CHATML), sequence=48, for_prediction=True)
    prompts = [
        result.tokenizer.apply_chat_template(each, add_generation_prompt=True)["input_ids"]
        for each in (CHAT[1:2], CHAT[:2])
    ]
    assert result.rows == [[], result.encode(long)[:48], *prompts]


def test_a_masked_language_model() -> None:
    text = make_text(40)
    result = Result([{"text": text}], make_tokenizer("words"), BERT, sequence=16, mask_rate=0.3)
    ids = result.encode(text, add_special_tokens=False)
    assert result.rows == [[1, *ids[at : at + 14], END] for at in range(0, len(ids), 14)]
    assert result.columns["labels"][result.columns["labels"] >= 0].tolist() == ids
    assert safe_open("out.safetensors", "np").metadata() == {
        "mask_token": str(result.tokenizer.mask_token_id),
        "mask_rate": "0.3",
        "mask_vocabulary": str(len(result.tokenizer)),
    }


@pytest.mark.parametrize(
    ("config", "labels", "wanted"),
    [
        ({}, [1, 0, True], [1, 0, 1]),
        ({"num_labels": 12}, ["10", "2", "10"], [10, 2, 10]),
        ({}, ["wet", "dry", "wet"], [1, 0, 1]),
        ({"id2label": {"0": "wet", "1": "dry"}}, ["wet", "dry", 1], [0, 1, 1]),
        ({"num_labels": 1}, [0.5, -100, 2], [[0.5], [-100], [2]]),
        (
            {"problem_type": "multi_label_classification"},
            [[], ["wet"], ["wet", "dry"]],
            [[0, 0], [0, 1], [1, 1]],
        ),
    ],
)
def test_labels(config: dict[str, Any], labels: list[Any], wanted: list[Any]) -> None:
    texts = [["rain"], ["a hill", "the fjord"], [make_text(40)]]
    records = [
        dict(zip(("text", "text_pair"), text, strict=False)) | {"label": label}
        for text, label in zip(texts, labels, strict=True)
    ]
    result = Result(records, make_tokenizer("words"), CLASSIFIER | config, sequence=12)
    assert result.columns["labels"].tolist() == wanted
    for row, text in enumerate(texts):
        encoded = result.tokenizer(*text, max_length=12, truncation=True, padding="max_length")
        assert {name: result.columns[name][row].tolist() for name in encoded} == dict(encoded)
    assert "truncated 1 record to 12 tokens" in result.summary
    is_named_here = "wet" in str(labels) and "id2label" not in config
    assert ('id2label={"0": "dry", "1": "wet"}' in result.overrides) == is_named_here


def test_sources_and_targets() -> None:
    long = make_text(40)
    records = [{"source": long, "target": "yes"}, {"prompt": "rain", "completion": long}]
    result = Result(records, make_tokenizer("words"), T5, sequence=12, target_sequence=5)
    cut = result.encode(long, truncation=True, max_length=12)
    assert result.rows == [cut, result.encode("rain")]
    assert result.columns["labels"].tolist() == [
        [*result.encode("yes"), -100, -100],
        [*cut[:4], END],
    ]
    assert "the source of 1 record to 12" in result.summary
    assert "the target of 1 record to 5" in result.summary


RECORDS = [{"text": "naïve\u2028雨 🙂"}, {"text": make_text(20_000)}, {"text": "a\nb"}]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in RECORDS)
FORMS = {
    "mark.jsonl": LINES.encode("utf-8-sig"),
    "joined.jsonl": b"".join(f"{line}\n".encode("utf-8-sig") for line in LINES.split("\n")[:-1]),
    "windows.JSONL": ("\n" + LINES.replace("\n", "\r\n \r\n")).rstrip().encode("utf-16"),
    "unmarked.jsonl": LINES.encode("utf-16-be"),
    "wide.jsonl": LINES.encode("utf-32"),
    "a.jsonl.gz": gzip.compress(LINES.encode("utf-16")),
    "a.jsonl.bz2": bz2.compress(LINES.encode(), 5),
    "a.jsonl.xz": lzma.compress(LINES.encode()),
    "array.json": json.dumps(RECORDS, indent=2).encode(),
    "line.json": json.dumps(RECORDS).encode(),
}


def test_files_as_people_save_them() -> None:
    tokenizer = make_tokenizer()
    wanted = Result(RECORDS, tokenizer).rows
    assert wanted[1] == tokenizer(RECORDS[1]["text"]).input_ids[:200]
    for name, content in FORMS.items():
        Path(name).write_bytes(content)
        assert Result(name, tokenizer).rows == wanted, name
    Path("notes.txt").write_bytes("a\r\n\r\n雨\r\n".encode("utf-16"))
    assert Result("notes.txt", tokenizer).rows == [[*tokenizer("a\n\n雨\n").input_ids, END]]


GOOD = b'{"text": "a"}\n\n'
FAULTS = [
    (GOOD + b'{"text": "a"\n' + GOOD, ":3: this record is no JSON"),
    (GOOD + b'{"text": "a', ":3: this record is no JSON"),
    (GOOD * 9000 + b'{"text": "caf\xe9"}', ":18001: this is no UTF-8 text"),
    (GOOD + b'"a"', ':3: found "a", wanted an object'),
    (GOOD + b'{"body": "a"}', ':3: this record has "body", wanted "text"'),
    (GOOD + b'{"text": 5}', ':3: "text" is 5, wanted a string'),
    (GOOD + b'{"text": "\\ud83d"}', r":3: \\ud83d is half of a character"),
    (GOOD + b'{"prompt": "a"}', ':3: this record has "prompt", wanted'),
    (GOOD + b'{"messages": ["a"]}', ':3: found "a", wanted {"role"'),
    (GOOD + json.dumps({"messages": CHAT}).encode(), ":3: the tokenizer has no chat template"),
    (b'[{"text": "a"},\n{"text": "a"}', ":2: wanted , or ]"),
    (gzip.compress(GOOD * 99)[:-9], ":1: cannot read on from here"),
    (b"\n\n", " gives no rows: it holds no text"),
]


def test_a_fault_is_told_with_its_file_and_line() -> None:
    tokenizer = make_tokenizer()
    assert 'cannot open "bad.jsonl": no such file' in refusal("bad.jsonl", tokenizer)
    for content, message in FAULTS:
        Path("bad.jsonl").write_bytes(content)
        assert re.match(f"bad.jsonl{message}", refusal("bad.jsonl", tokenizer))


def test_text_that_does_not_suit_the_model() -> None:
    words, text = make_tokenizer("words"), [{"text": "the rain"}]
    assert f"the model has only {SIZE - 60}" in refusal(
        text, None, GPT2 | {"vocab_size": SIZE - 60}
    )
    assert "--pack is for causal" in refusal(text, words, BERT, pack=True)
    assert "special tokens alone" in refusal(text, words, BERT, sequence=2)
    assert 'wanted "source" and "target"' in refusal(text, words, T5)
    assert "takes no text" in refusal(text, words, BERT | {"architectures": ["BertModel"]})
    labelled = [{"text": "a", "label": label} for label in ("x", "y", "z")]
    assert "but the model has 2" in refusal(labelled, words, CLASSIFIER)
    assert ":1: the label is 2" in refusal([{"text": "a", "label": 2}], words, CLASSIFIER)
    assert "needs labels" in refusal([{"prompt": "a", "completion": "b"}], output="out.npy")

    strict = make_tokenizer(template="{{ raise_exception('roles must alternate') }}")
    assert ":1: the chat template fails on it: roles must" in refusal([{"messages": CHAT}], strict)
    mute = make_tokenizer(template=TEMPLATES["no generation prompt"][0])
    call = CHAT[2] | {"tool_calls": [{"name": "sky"}]}
    assert "leaves out the call of sky" in refusal([{"messages": [CHAT[1], call]}], mute)
