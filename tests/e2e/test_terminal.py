"""The chat, driven through a pseudo-terminal."""

import json
import os
import re

import pexpect
import pytest

FIGURES = r"\[prompt: (\d+) new tokens[^,]*, (\d+) cached; reply: (\d+) tokens([^\]]*)\]"


class Chat:
    def __init__(self, puna_path, *arguments):
        environment = os.environ | {"TERM": "xterm", "LC_ALL": "C", "NO_COLOR": "1"}
        self.child = pexpect.spawn(
            str(puna_path),
            ["run", "--temp", "0", *map(str, arguments)],
            env=environment,
            encoding="utf-8",
            timeout=120,
        )
        self.await_prompt()

    def await_prompt(self):
        self.child.expect_exact("\x1b[?2004h")
        self.child.expect_exact("> ")

    def await_reply(self):
        self.child.expect(FIGURES)
        self.new, self.cached, self.generated = map(int, self.child.match.groups()[:3])
        self.ending = self.child.match[4]
        self.reply = self.child.before.rsplit("\x1b[?2004l", 1)[-1].replace("\r", "")
        self.await_prompt()
        return self

    def ask(self, keys):
        self.child.send(keys + "\r")
        return self.await_reply()


@pytest.fixture
def chat(puna_path, smol_135m):
    started = []

    def start(*options):
        started.append(Chat(puna_path, smol_135m, *options))
        return started[-1]

    yield start
    for session in started:
        session.child.close(force=True)


def test_a_new_turn_computes_only_its_new_tokens(chat, puna, smol_135m):
    session = chat("-n", 40).ask("What is the capital of France?")
    assert "Paris" in session.reply
    held = session.new + session.generated - 1
    session.ask("And of Italy?")
    assert "Rome" in session.reply
    turn = "<|im_end|>\n<|im_start|>user\nAnd of Italy?<|im_end|>\n<|im_start|>assistant\n"
    new = len(json.loads(puna("tokenize", smol_135m, turn, "--special").stdout))
    assert (session.cached, session.new) == (held, new)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("Say helo\x1b[Dl\x01Now: \x05!", "Now: Say hello!"),
        ("café 一 \U0001f331", "café 一 \U0001f331"),
        ("one\x1b\rtwo", "one\ntwo"),
        ("one\\\rtwo", "one\ntwo"),
        ('"""\rone\r\rtwo\r"""', "one\n\ntwo"),
        ("\x1b[200~one\r\ttwo\r\nthree\x1b[201~", "one\n\ttwo\nthree"),
        ("\x1b[200~" + "word\r" * 300 + "\x1b[201~end", "word\n" * 300 + "end"),
        ("/etc/hosts is what?", "/etc/hosts is what?"),
        ('"""Doc""" is what?', '"""Doc""" is what?'),
    ],
    ids=[
        "editing",
        "unicode",
        "alt-enter",
        "backslash",
        "fence",
        "paste",
        "long-paste",
        "slash",
        "quoted",
    ],
)
def test_typed_keys_give_the_message(chat, puna, smol_135m, keys, message):
    session = chat("-n", 8).ask(keys)
    once = puna("run", smol_135m, message, "--temp", 0, "-n", 8)
    assert (session.reply, session.new) == (once.stdout, int(re.search(FIGURES, once.stderr)[1]))


def test_history_recalls_a_message_after_clear(chat):
    session = chat("-n", 8).ask("Name a colour.")
    first = (session.reply, session.new)
    session.child.send("/clear\r")
    session.await_prompt()
    session.ask("\x1b[A\x1b[A")
    assert (session.reply, session.new + session.cached) == first


def test_ctrl_c_stops_the_reply_and_not_the_program(chat):
    session = chat("--ignore-eos")
    session.child.send("Count to a million.\r")
    session.child.expect(r"2004l[\s\S]{20}")
    session.child.sendintr()
    assert "interrupted" in session.await_reply().ending

    session.child.send("never sent")
    session.child.expect_exact("sent")
    session.child.sendintr()
    session.await_prompt()
    session.child.sendeof()
    session.child.expect(pexpect.EOF)
    assert session.child.wait() == 0


def test_a_message_that_does_not_fit_is_refused_and_the_chat_goes_on(chat):
    session = chat("-c", 64, "-n", 4)
    session.child.send("7" * 60 + "\r")
    session.child.expect(r"the prompt has \d+ tokens, and the context of 64")
    session.await_prompt()
    assert session.ask("Hi").reply.strip()
