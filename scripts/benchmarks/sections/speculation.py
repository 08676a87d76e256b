"""Speculative decoding, through the server's chat route."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, product
from typing import Any

from ..peers import LLAMA_CPP
from ..processes import Command, Server, serving
from ..rounds import Contender, Speeds, compare_with_first, one_by_one, race
from ..session import SMALL_MODEL, Session, short_name
from .serving import CLIENTS, llama_servers, puna_serve

TEXT = """The harbour at Westmere was built in 1871, after a storm sank eleven boats in one night. \
Its wall is four hundred metres long, and was paid for by the owners of the tin mine. For sixty \
years the town lived on herring, which went to the city by the early train. When the shoals moved \
north, most of the boats were sold, and the sheds along the quay stood empty. Today the harbour \
holds a few crab boats and a ferry, and Westmere earns its living from visitors, who come for the \
cliffs and the seals."""
SOURCE = """def read_scores(path):
    scores = {}
    with open(path) as file:
        for line in file:
            name, value = line.strip().split(",")
            scores.setdefault(name, []).append(float(value))
    return scores


def report(scores):
    for name, values in sorted(scores.items()):
        mean = sum(values) / len(values)
        print(f"{name}: {mean:.1f} from {len(values)} tests")"""
FIELDS = {
    "town_name": "string",
    "year_built": "integer",
    "reason_for_building": "string",
    "paid_for_by": "string",
    "former_catch": "string",
    "has_ferry": "boolean",
    "income_today": "string",
}
SCHEMA = {
    "type": "object",
    "properties": {name: {"type": kind} for name, kind in FIELDS.items()},
    "required": list(FIELDS),
    "additionalProperties": False,
}
# The earlier chat and the timed essays share no topic.
EARLIER_TOPICS = (
    "sleep glass rivers chess bread bridges moths maps tea money ships music snow clocks"
)
EARLIER_QUESTIONS = [
    "Tell me about the history of {}.",
    "Explain to a child what is interesting about {}.",
    "What do people get wrong about {}? Give some advice.",
    "Write a short story in which {} matters.",
    "How has science changed what we know of {}?",
]
NEW_TOPICS = "gardens libraries volcanoes friendship cycling painting deserts theatre bees cities"

Request = dict[str, Any]


def asking(text: str, tokens: int, **more: object) -> Request:
    messages = [{"role": "user", "content": text}]
    return {"messages": messages, "max_tokens": tokens, "temperature": 0} | more


FIRST_PROSE = "prose, with no earlier chat"
FIRST_REQUESTS = {
    "an edited text": asking(f"{TEXT}\n\nRepeat this text, but change Westmere to Eastcombe.", 160),
    "source with a name changed": asking(
        f"```python\n{SOURCE}\n```\n\nRename `scores` to `marks`. Give only the code.", 120
    ),
    "JSON from a passage": asking(f"{TEXT}\n\nGive the facts as JSON.", 160, json_schema=SCHEMA),
    FIRST_PROSE: asking("Write an essay on why people keep gardens.", 96),
}


def _timings(server: Server, requests: list[Request]) -> list[dict[str, float]]:
    with ThreadPoolExecutor(2 * CLIENTS) as pool:
        replies = pool.map(lambda request: server.post("/v1/chat/completions", request), requests)
        return [reply["timings"] for reply in replies]


def _rate(server: Server, requests: list[Request]) -> float:
    """Tokens per second: of one reply without its prefill, or of several over the whole time."""
    start = time.perf_counter()
    replies = _timings(server, requests)
    if len(replies) == 1:
        return replies[0]["predicted_per_second"]
    return sum(reply["predicted_n"] for reply in replies) / (time.perf_counter() - start)


def _new_server(label: str, command: Command) -> Contender:
    """Starts a server for each round, so that it has not learned these replies."""

    def measure(tests: list[str]) -> Speeds:
        with serving(command) as server:
            return {test: _rate(server, [FIRST_REQUESTS[test]]) for test in tests}

    return Contender(label, measure)


def _essays() -> Iterator[str]:
    forms = ["an essay on", "a letter to a newspaper about", "a speech in praise of"]
    return cycle(f"Write {form} {topic}." for form, topic in product(forms, NEW_TOPICS.split()))


def _writing(label: str, server: Server) -> Contender:
    essays = _essays()  # a new one for each reply

    def measure(test: str) -> float:
        count, tokens = (CLIENTS, 32) if "clients" in test else (1, 96)
        return _rate(server, [asking(next(essays), tokens) for _ in range(count)])

    return one_by_one(label, measure)


def _chat(server: Server) -> int:
    """Has the server write about 10,000 tokens, and returns how many."""
    pairs = product(EARLIER_QUESTIONS, EARLIER_TOPICS.split())
    requests = [
        asking(question.format(topic), 150, temperature=0.8, seed=seed)
        for seed, (question, topic) in enumerate(pairs)
    ]
    return int(sum(reply["predicted_n"] for reply in _timings(server, requests)))


def speculation(session: Session) -> None:
    """greedy replies with the default drafters, against plain decoding"""
    file = session.real_model(session.options.model, "Q4_K_M")
    label = f"{short_name(session.options.model)} Q4_K_M"
    plain, drafting = puna_serve(session, file), puna_serve(session, file, speculates=True)

    contenders = [_new_server("--draft none", plain), _new_server("the default", drafting)]
    compare_with_first(session, label, list(FIRST_REQUESTS), contenders, "tokens/s")

    if tests := session.wanted(label, ["new prose", f"new prose, {CLIENTS} clients"]):
        with serving(plain) as first, serving(drafting) as second:
            after = f"after {_chat(second):,} tokens of other chat"
            contenders = [_writing("--draft none", first), _writing(after, second)]
            compare_with_first(session, label, tests, contenders, "tokens/s")

    if tests := session.wanted(label, ["an edited text"]):
        commands = llama_servers(session, file, [LLAMA_CPP]).items()
        options = ["-c", 2048, "--spec-type", "ngram-simple"]
        peers = [_new_server(f"{name} ngram-simple", [*each, *options]) for name, each in commands]
        race(session, label, tests, _new_server("Puna", drafting), peers)

    if tests := session.wanted(label := f"{short_name(session.options.model)} Q8_0", [FIRST_PROSE]):
        file = session.real_model(session.options.model, "Q8_0")
        drafting = [*puna_serve(session, file, speculates=True), "--draft"]
        contenders = [
            _new_server("--draft none", puna_serve(session, file)),
            _new_server("a draft model", [*drafting, session.real_model(SMALL_MODEL, "Q8_0")]),
        ]
        compare_with_first(session, label, tests, contenders, "tokens/s")
