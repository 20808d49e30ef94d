"""Writes a conversation with the model's template, and finds the assistant's answers in it."""

import json
import re
from dataclasses import dataclass
from datetime import date
from os.path import commonprefix
from typing import Any

from transformers.utils.chat_template_utils import render_jinja_template

from .files import Record, brief
from .tokenizer import Span

Message = dict[str, Any]

_ROLES = ("system", "user", "assistant", "tool")
_MARKER = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
# Stands for an answer, to see where the template puts one.
_STAND_IN = {"role": "assistant", "content": "\ue000"}
# For templates that write today's date. A run that is resumed must get the same tokens.
_TODAY = date(2025, 1, 1)


@dataclass
class Passage:
    text: str
    answers: list[Span]


def read_messages(record: Record, key: str) -> list[Message]:
    """In the form that templates take, also from that of OpenAI's API."""
    messages = record.fields[key]
    if not isinstance(messages, list):
        raise record.refuse(f'"{key}" is {brief(messages)}, wanted a list of messages')
    for message in messages:
        if not isinstance(message, dict) or not isinstance(message.get("role"), str):
            raise record.refuse(f'found {brief(message)}, wanted {{"role": ..., "content": ...}}')
    # A table of records gives every message every key, and a template asks which it has.
    messages = [{key: each for key, each in one.items() if each is not None} for one in messages]
    for message in messages:
        # An answer of "Assistant" would else not be trained on.
        if (role := message["role"].strip().lower()) in _ROLES:
            message["role"] = role
        message["content"] = _read_content(record, message.get("content", ""))
        for function in _list_calls(record, message):
            if isinstance(arguments := function.get("arguments"), str):
                try:
                    function["arguments"] = json.loads(arguments or "{}")
                except ValueError:
                    raise record.refuse(f"the arguments {brief(arguments)} are no JSON") from None
    return list(messages)


def _read_content(record: Record, content: Any) -> str:
    parts = content if isinstance(content, list) else [{"text": content}]
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts):
        raise record.refuse(f"a message's content is {brief(content)}, wanted text")
    return "".join(part["text"] for part in parts)


def _list_calls(record: Record, message: Message) -> list[dict[str, Any]]:
    calls = message.get("tool_calls", [])
    if isinstance(calls, list) and all(isinstance(call, dict) for call in calls):
        functions = [call.get("function", call) for call in calls]
        if all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in functions):
            return functions
    raise record.refuse(f'"tool_calls" is {brief(calls)}, wanted a list of named functions')


class Chat:
    """The conversation of one record. The answers before `first` are part of the prompt."""

    def __init__(
        self, tokenizer: Any, record: Record, messages: list[Message], first: int = 0
    ) -> None:
        if not tokenizer.chat_template:
            raise record.refuse(
                "the tokenizer has no chat template for these messages; add chat_template.jinja to "
                "its folder, or name another with --tokenizer"
            )
        self._tokenizer, self._record, self._messages = tokenizer, record, messages
        self._turns = [
            turn
            for turn, message in enumerate(messages)
            if turn >= first and message["role"] == "assistant" and message.get("weight", 1)
        ]
        self._trains_all = len(self._turns) == sum(each["role"] == "assistant" for each in messages)
        self._template = tokenizer.get_chat_template(tools=record.fields.get("tools"))

    def _render(self, messages: list[Message], **options: bool) -> Passage:
        fields = self._record.fields
        try:
            texts, spans = render_jinja_template(
                [messages],
                tools=fields.get("tools"),
                documents=fields.get("documents"),
                chat_template=self._template,
                **options,
                **self._tokenizer.special_tokens_map
                | {"strftime_now": _TODAY.strftime}
                | (fields.get("chat_template_kwargs") or {}),
            )
        except Exception as error:
            raise self._record.refuse(f"the chat template fails on it: {error}") from None
        return Passage(self._record.checked(texts[0]), spans[0] if spans else [])

    def as_prompt(self) -> str:
        is_open = bool(self._messages) and self._messages[-1]["role"] != "assistant"
        return self._render(self._messages, add_generation_prompt=is_open).text

    def list_passages(self) -> list[Passage]:
        """One, unless the template writes a turn differently once another follows it.

        Each answer then stands after just what the model will be shown when it generates.
        """
        if not self._turns:
            return []
        if self._trains_all and _MARKER.search(self._template):
            return [self._render(self._messages, return_assistant_tokens_mask=True)]
        passages: list[Passage] = []
        for turn in self._turns:
            text = self._render(self._messages[: turn + 1]).text
            answers = [(self._find_start(turn, text), len(text))]
            self._check_calls(turn, text[answers[0][0] :])
            if passages and (end := self._find_join(passages[-1].text, text)):
                answers[:0] = [(start, min(stop, end)) for start, stop in passages.pop().answers]
            passages.append(Passage(text, answers))
        return passages

    def _find_start(self, turn: int, text: str) -> int:
        """Of the answer that `text` ends with."""
        before = self._messages[:turn]
        if before and "add_generation_prompt" in self._template:
            prompt = self._render(before, add_generation_prompt=True).text
            if text.startswith(prompt):
                return len(prompt)
        return len(commonprefix([text, self._render([*before, _STAND_IN]).text]))

    def _find_join(self, earlier: str, later: str) -> int | None:
        """How much of `earlier` starts `later`, if that is all that matters of it."""
        if later.startswith(earlier):
            return len(earlier)
        # Some templates close each turn, and then the whole text once more.
        turns = earlier.rstrip().removesuffix(self._tokenizer.eos_token or "")
        ends = tuple(self._tokenizer.get_added_vocab())
        return len(turns) if later.startswith(turns) and turns.rstrip().endswith(ends) else None

    def _check_calls(self, turn: int, answer: str) -> None:
        for function in _list_calls(self._record, self._messages[turn]):
            if function["name"] not in answer:
                raise self._record.refuse(
                    f"the chat template leaves out the call of {function['name']}; write it in the "
                    "message's content, or use a template that takes tool_calls"
                )
