"""The Python package's requests, against the program and against scripted models."""

import asyncio
import dataclasses
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import pydantic
import pytest
import test_tools
import tiny_encoders
from python_binding import puna as p
from python_binding import run_script
from serving import CONTROLS, HI, LETTERS, scripted_model, together

ENDLESS = {"ignore_eos": True, **LETTERS}
SHORT = {"max_tokens": 12, "seed": 3, **ENDLESS}


@pytest.fixture(scope="module")
def model(tiny_chat):
    with p.Model(tiny_chat, threads=1) as loaded:
        yield loaded


@pytest.fixture
def single(model):
    """It answers only once the request before has ended, or has been cancelled."""
    with p.Engine(model, parallel=1, context_size=1 << 20) as engine:
        yield engine


def is_free(engine):
    stream = engine.stream_generate("a", max_tokens=1)
    watchdog = threading.Timer(20, stream.close)
    watchdog.start()
    try:
        return stream.reply().usage["completion_tokens"] == 1
    finally:
        watchdog.cancel()


def scripted(folder, pieces, **options):
    return p.Model(scripted_model(folder, pieces, **options), threads=1)


@pytest.mark.parametrize("raw", [False, True])
def test_each_way_gives_the_text_of_the_program(puna, tiny_chat, model, raw):
    options = ["-t", 1, "-n", 30, "--seed", 7, "--temp", 1.5, "--regex", "[a-zé ]{40}"]
    expected = puna("run", tiny_chat, "Hi", *options, *["--raw"] * raw).stdout.removesuffix("\n")
    fields = {"max_tokens": 30, "seed": 7, "temperature": 1.5, "regex": "[a-zé ]{40}"}
    name = "generate" if raw else "chat"
    whole, later, stream = (getattr(model, prefix + name) for prefix in ("", "a", "stream_"))

    async def streamed():
        return "".join([chunk.text async for chunk in stream("Hi", **fields)])

    reply = whole("Hi", **fields)
    assert (reply.text, str(reply), reply.finish_reason) == (expected, expected, "length")
    assert reply.usage["completion_tokens"] == reply.timings["predicted_n"] == 30
    assert "".join(map(str, stream("Hi", **fields))) == expected
    assert asyncio.run(later("Hi", **fields)).text == asyncio.run(streamed()) == expected
    assert whole(np.array([72, 105]) if raw else HI, **fields).text == expected


def test_a_stream_adds_up_to_the_whole_reply(model):
    for whole, stream, scores in [
        (model.generate, model.stream_generate, {"logprobs": 2}),
        (model.chat, model.stream_chat, {"logprobs": True, "top_logprobs": 2}),
    ]:
        fields = SHORT | scores | {"cache_prompt": False}
        expected, chunks = whole("Hi", **fields), stream("Hi", **fields)
        assert expected.text.startswith(next(chunks).text)
        reply = chunks.reply()
        assert dataclasses.replace(reply, timings=expected.timings) == expected
        assert {len(values) for values in reply.logprobs.values()} == {12}
        assert (list(chunks), chunks.reply()) == ([], reply)


def test_threads_and_tasks_get_the_replies_that_they_get_alone(model):
    prompts = [f"number {i}" for i in range(40)]
    alone = [model.generate(prompt, **SHORT).text for prompt in prompts]
    assert len(set(alone)) > 1
    assert together(lambda prompt: model.generate(prompt, **SHORT).text, prompts) == alone

    async def main():
        # With its one thread taken, the executor would run nothing.
        release = threading.Event()
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        taken = asyncio.create_task(asyncio.to_thread(release.wait, 60))
        replies = await asyncio.gather(*(model.agenerate(prompt, **SHORT) for prompt in prompts))
        assert not taken.done()
        release.set()
        return [reply.text for reply in replies]

    assert asyncio.run(main()) == alone


def test_a_stream_that_is_dropped_or_closed_ends_its_request(single):
    for _ in single.stream_generate("a", **ENDLESS):
        break
    assert is_free(single)

    with single.stream_generate("a", **ENDLESS) as stream:
        next(stream)
    assert is_free(single)
    with pytest.raises(p.CancelledError):
        stream.reply()

    stream = single.stream_generate("a", **ENDLESS)
    threading.Timer(0.05, stream.close).start()
    with pytest.raises(p.CancelledError):
        stream.reply()


@pytest.mark.parametrize("waits_in", ["request", "loop body", "nothing"])
def test_a_task_that_is_cancelled_ends_its_request(single, waits_in):
    kept = []

    async def read(started):
        if waits_in == "request":
            started.set()
            await single.agenerate("a", **ENDLESS)
        elif waits_in == "loop body":
            kept.append(single.stream_generate("a", **ENDLESS))
            async for _ in kept[0]:
                started.set()
                await asyncio.sleep(600)
        async for _ in single.stream_generate("a", **ENDLESS):
            started.set()
            break

    async def main():
        task = asyncio.create_task(read(started := asyncio.Event()))
        await started.wait()
        assert task.cancel() == (waits_in != "nothing")
        await asyncio.wait([task])
        return await asyncio.to_thread(is_free, single)

    assert asyncio.run(main())


def test_a_bad_request_is_refused_by_name(model, tiny_chat):
    with pytest.raises(p.InvalidError, match="temperture"):
        model.chat("Hi", temperture=0)
    with pytest.raises(p.InvalidError, match="top_p"):
        asyncio.run(model.achat("Hi", top_p=7))
    with pytest.raises(p.InvalidError, match="several streams"):
        model.chat("Hi", n=2)
    with pytest.raises(p.InvalidError, match="stream_chat"):
        model.chat("Hi", stream=True)
    with pytest.raises(TypeError, match="str"):
        model.generate(["one", "two"])
    with pytest.raises(p.NoRoomError, match="9 tokens.* size .8 "):
        p.Model(tiny_chat, threads=1, context_size=8).generate("123456789")
    with pytest.raises(p.InvalidError, match="no schema"):
        _ = model.generate("a", max_tokens=1).value


def test_a_nul_in_a_prompt_reaches_the_model(model):
    assert model.generate("a\0b", max_tokens=1).usage["prompt_tokens"] == 3
    assert model.tokenize("a\0b") == [97, 0, 98]


def test_the_log_goes_to_logging(model, caplog):
    with caplog.at_level(logging.INFO, "puna"):
        p.Engine(model, pooling="mean").close()
        p.Engine(model, output="embeddings").close()
    lines = [(record.levelname, record.getMessage()) for record in caplog.records]
    assert ("WARNING", "The model names no pooling, so this is last.") in lines
    assert [level for level, line in lines if line.startswith("Loaded tiny")] == ["INFO"] * 2


def test_a_draft_model_changes_no_text(model, tiny_chat):
    fields = SHORT | {"temperature": 0}
    engine = p.Engine(model, draft=p.Model(tiny_chat, threads=1))
    assert engine.chat("Hi", **fields).text == p.Engine(model, draft="none").chat(HI, **fields).text


class Pet(pydantic.BaseModel):
    kind: Literal["cat", "dog"]
    age: int


def test_a_reply_is_parsed_by_its_schema(tmp_path, model):
    writer = scripted(tmp_path, ['{"kind": ', '"dog", ', '"age": 3}'])
    assert writer.chat("Hi", schema=Pet, temperature=0).value == Pet(kind="dog", age=3)
    stream = writer.stream_generate("Hi", schema={"type": "object"}, temperature=0)
    assert stream.reply().value == {"kind": "dog", "age": 3}
    with pytest.raises(p.InvalidError, match="cut short"):
        _ = writer.chat("Hi", schema=Pet, temperature=0, max_tokens=2).value
    assert model.chat("Hi", schema=Literal["x", "y"], seed=1).value in ("x", "y")


def test_a_class_admits_other_keys_only_if_it_keeps_them(model):
    class OpenPet(Pet, extra="allow"):
        pass

    for schema, start, goes_on in [(Pet, "", False), (list[Pet], "[", False), (OpenPet, "", True)]:
        grammar = p.Grammar(model, schema=schema)
        grammar.accept(start + '{"kind": "cat", "age": 1')
        assert grammar.mask()[[ord("}"), ord(",")]].tolist() == [True, goes_on]


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    options = {"template": test_tools.TEMPLATE, "controls": [*CONTROLS, "<think>", "</think>"]}
    return scripted(tmp_path_factory.mktemp("m"), test_tools.SCRIPT, **options)


def weather(city: str, days: int = 1):
    """Tells the weather."""
    return {"city": city, "degrees": 10 * days}


@pytest.mark.parametrize("streams", [False, True])
def test_a_function_is_described_called_and_answered(caller, streams):
    ask = {"tools": [weather], "temperature": 0}
    reply = caller.stream_chat(HI, **ask).reply() if streams else caller.chat(HI, **ask)
    assert (reply.reasoning, reply.text) == ("Hmm.", "Let me look.")
    assert [(call.name, call.arguments) for call in reply.tool_calls] == test_tools.CALLS
    assert reply.finish_reason == "tool_calls"

    messages = [*HI, reply.message, *(call.run() for call in reply.tool_calls)]
    prompt = caller.render_chat(messages, tools=[weather]).text
    described = {"name": "weather", "description": "Tells the weather."}
    tools = [{"type": "function", "function": described | {"parameters": test_tools.SCHEMA}}]
    assert json.JSONDecoder().raw_decode(prompt)[0] == tools
    assert '<think>Hmm.</think>Let me look.<tool_call>{"name": "weather"' in prompt
    assert '{"city": "Zürich", "degrees": 20}<|im_end|>' in prompt
    assert [one["tool_call_id"] for one in messages[2:]] == [one.id for one in reply.tool_calls]


def test_tools_may_be_async_have_rich_types_or_be_dicts(caller):
    async def weather(city: pydantic.constr(to_upper=True), days: pydantic.PositiveInt = 1):
        return Pet(kind="cat", age=days) if city == "ZÜRICH" else city

    first, second = caller.chat(HI, tools=[weather], temperature=0).tool_calls
    assert asyncio.run(first.arun())["content"] == "PARIS"
    assert json.loads(asyncio.run(second.arun())["content"]) == {"kind": "cat", "age": 2}
    with pytest.raises(TypeError, match="arun"):
        first.run()

    for tool in (test_tools.TOOLS[0], test_tools.TOOLS[0]["function"]):
        call = caller.chat(HI, tools=[tool], temperature=0).tool_calls[0]
        assert (call.arguments, call.answer("fine")["content"]) == ({"city": "Paris"}, "fine")
    with pytest.raises(p.InvalidError, match="answer"):
        call.run()
    with pytest.raises(p.InvalidError, match="cut short"):
        caller.chat(HI, tools=[weather], temperature=0, max_tokens=8).tool_calls[0].run()
    with pytest.raises(p.InvalidError, match=r"\*cities"):
        caller.chat(HI, tools=[lambda *cities: None])


def test_pydantic_is_needed_only_for_classes(caller):
    script = """
        import sys, typing
        sys.modules["pydantic"] = None
        import puna
        def weather(city: typing.Literal["Paris", "Zürich"], days: int | list[int] | None = None):
            return [city, days]
        model = puna.Model(sys.argv[1], threads=1)
        print(model.chat("Hi", tools=[weather], temperature=0).tool_calls[1].run()["content"])
        try:
            model.chat("Hi", schema=int)
        except ImportError as error:
            print(error)
    """
    result, error = run_script(script, caller.path).splitlines()
    assert result == '["Zürich", 2]'
    assert "pip install pydantic" in error


@pytest.mark.parametrize("name", ["bert", "bert-dense", "qwen3-embedding.gguf"])
def test_embeddings_are_those_of_the_program(puna, tmp_path, name):
    path, texts = tiny_encoders.tiny_model(tmp_path, name), tiny_encoders.TEXTS
    model = p.Model(path, threads=1)
    for option, normalize in [("--normalize", True), ("--no-normalize", False)]:
        printed = puna("embed", path, option, "-t", 1, input=tiny_encoders.lines_of(texts)).stdout
        expected = tiny_encoders.rows_of(printed).astype(np.float32)
        rows = model.embed(iter(texts), normalize=normalize)
        assert rows.dtype == np.float32
        assert np.array_equal(rows, expected)
    assert np.array_equal(asyncio.run(model.aembed(texts[0], normalize=False)), expected[0])
    assert np.array_equal(model.embed(texts, dimensions=3, normalize=False), expected[:, :3])


def test_scores_are_the_sigmoids_of_the_programs(puna, tmp_path):
    _engine = p._engine
    path, documents = tiny_encoders.tiny_model(tmp_path, "bert-rank"), ["w3", "w4 w5", "w9", "w6"]
    lines = tiny_encoders.lines_of(documents)
    raw = tiny_encoders.rows_of(puna("embed", path, "--query", "w1", input=lines).stdout)[:, 0]
    model = p.Model(path, threads=1)
    scores = model.rerank("w1", documents)
    assert np.allclose(scores, 1 / (1 + np.exp(-raw)), rtol=1e-6, atol=0)
    assert np.array_equal(asyncio.run(model.arerank("w1", documents[::-1])), scores[::-1])
    # The C interface takes the route's other fields too.
    for key in ("documents", "texts"):
        body = {"query": "w1", key: documents, "top_n": 1}
        with _engine.Request(model._engine(), _engine.RERANK, body) as request:
            best = _engine._values(request.next()).ravel()
        assert np.array_equal(
            best, np.where(scores == scores.max(), scores, np.nan), equal_nan=True
        )
    with pytest.raises(p.InvalidError, match="rerank"):
        model.chat("Hi")


def test_t5_replies_as_in_the_program(puna, tmp_path):
    path = tiny_encoders.tiny_model(tmp_path, "flan-t5")
    expected = puna("run", path, "w1 w2", "--temp", 1, "--seed", 2, "--ignore-eos", "-n", 9).stdout
    fields = {"temperature": 1, "seed": 2, "ignore_eos": True, "max_tokens": 9}
    assert p.Model(path, threads=1).generate("w1 w2", **fields).text + "\n" == expected
