"""The Python package under Ctrl-C, exceptions in callbacks, closing, collection, exit and fork."""

import gc
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from python_binding import puna as p
from python_binding import run_script
from serving import chat_model, wait_until

# Each of these takes far longer than a test waits.
PRELUDE = """
        import asyncio, logging, os, signal, sys, threading, time
        import puna
        model = puna.Model(sys.argv[1], threads=1, context_size=1 << 20)
        LONG, ENDLESS = [5] * 900_000, {"ignore_eos": True}
        CALIBRATION = {"calibration_text": "a" * 10**6, "calibration_chunks": 1900, "threads": 1}
"""


@pytest.fixture(scope="module")
def tiny_chat(tmp_path_factory):
    """Its rows are wide enough for quantized types."""
    return chat_model(tmp_path_factory.mktemp("models"), "llama2")


class Own(BaseException):
    pass


def test_an_exception_in_a_callback_comes_back_as_itself(tiny_chat, tmp_path):
    error, threads = Own(), set()

    def fail(*_):
        threads.add(threading.current_thread())
        raise error

    sampler = p.Sampler().add_custom(fail)
    for call in [
        lambda: p.Model(tiny_chat, progress=fail),
        lambda: p.quantize(tiny_chat, tmp_path / "q.gguf", "Q8_0", fast=True, progress=fail),
        lambda: sampler.sample([1, 2]),
        lambda: sampler.apply([1, 2]),
    ]:
        with pytest.raises(Own) as raised:
            call()
        assert raised.value is error
    assert threads == {threading.current_thread()}
    wait_until(lambda: not list(tmp_path.iterdir()))


def test_a_callback_may_use_or_close_its_own_sampler():
    busy, closing = p.Sampler(), p.Sampler()
    with pytest.raises(p.BusyError):
        busy.add_custom(lambda *_: busy.sample([1])).sample([1])
    assert closing.add_custom(lambda *_: closing.close()).add(top_k=1).sample([1, 9]) == 1


def test_ctrl_c_stops_each_kind_of_call(tiny_chat, tmp_path):
    script = """
        context = puna.Context(model)
        context.decode([1, 2])
        state = context.save_state()
        for call in [
            lambda: context.decode(LONG),
            lambda: model.generate(LONG),
            lambda: model.generate("a", **ENDLESS),
            lambda: list(model.stream_generate("a", **ENDLESS)),
            lambda: asyncio.run(model.agenerate("a", **ENDLESS)),
            lambda: puna.Model(sys.argv[1], progress=lambda *_: time.sleep(600)),
            lambda: puna.quantize(sys.argv[1], sys.argv[2], "Q4_0", **CALIBRATION),
        ]:
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call()
            except KeyboardInterrupt:
                print("stopped")
        assert context.save_state() == state
        print(model.generate("a", max_tokens=2, **ENDLESS).finish_reason)
    """
    printed = run_script(PRELUDE + script, tiny_chat, tmp_path / "q.gguf")
    assert printed.split() == ["stopped"] * 7 + ["length"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("way", ["abort", "close"])
def test_another_thread_may_stop_a_decode(tiny_chat, way):
    context = p.Context(p.Model(tiny_chat, threads=1), context_size=1 << 20)
    context.decode([1, 2])
    with ThreadPoolExecutor() as pool:
        decoding = pool.submit(context.decode, [5] * 900_000)
        time.sleep(0.3)
        wait_until(lambda: getattr(context, way)() or decoding.done())
    assert isinstance(decoding.exception(), p.CancelledError | p.ClosedError)
    if way == "abort":
        assert context.decode([3]).shape == (1, 261)
        assert context.sequence().tokens == [1, 2, 3]


def test_what_is_closed_under_other_threads_only_raises(tiny_chat):
    model = p.Model(tiny_chat, threads=1)
    context, grammar, sampler = p.Context(model), p.Grammar(model, regex="a*"), p.Sampler(model)
    calls = [
        lambda: context.decode([1]),
        lambda: context.sequence(),
        lambda: grammar.mask(),
        lambda: sampler.sample([1, 2]),
        lambda: model.token(5),
        lambda: model.generate("a", max_tokens=2),
    ] * 2
    started = threading.Barrier(len(calls) + 1)

    def repeat(call):
        call()
        started.wait(60)
        while True:
            call()

    with ThreadPoolExecutor(len(calls)) as pool:
        runs = [pool.submit(repeat, call) for call in calls]
        started.wait(60)
        time.sleep(0.05)
        for handle in (model, context, grammar, sampler) * 2:
            handle.close()
    assert {type(run.exception()) for run in runs} <= {p.ClosedError, p.CancelledError}
    for call in [*calls, lambda: p.Context(model), lambda: model.metadata]:
        with pytest.raises(p.ClosedError, match="is closed"):
            call()


def test_objects_go_in_any_order_and_take_their_memory_along(tmp_path):
    path = chat_model(tmp_path)

    def is_mapped():
        return str(path) in Path("/proc/self/maps").read_text()

    def users():
        model = p.Model(path, threads=1)
        context, engine = p.Context(model), p.Engine(model)
        grammar = p.Grammar(model, regex="a+")
        sampler = p.Sampler(model).add_grammar(grammar).add_custom(lambda *_: None).copy()
        stream = model.stream_generate("a", regex="b{50}")
        return [
            lambda: model.tokenize("a") == [97],
            lambda: context.decode([1]).any(),
            lambda: engine.generate("a", regex="c").text == "c",
            lambda: grammar.mask()[97],
            lambda: sampler.start().sample([0] * 261) == 97,
            lambda: stream.reply().text == "b" * 50,
        ]

    gc.disable()  # counting references must be enough
    try:
        for seed in range(8):
            left = users()
            random.Random(seed).shuffle(left)
            assert is_mapped()
            while left:
                left.pop()
                assert all(use() for use in left)
            wait_until(lambda: not is_mapped(), 10)
        with p.Model(path, threads=1) as model, pytest.raises(p.InvalidError) as kept:
            model.chat("Hi", top_p=7)
        assert kept.traceback and not is_mapped()
    finally:
        gc.enable()


def test_python_may_end_while_all_is_under_way(tiny_chat, tmp_path):
    script = """
        def sample():
            sampler = puna.Sampler().add_custom(lambda *_: None)
            while True:
                sampler.sample([1, 2])

        stream, context = model.stream_generate("a", **ENDLESS), puna.Context(model)
        context.itself = context
        for work in [
            sample,
            lambda: context.decode(LONG),
            lambda: model.generate("a", **ENDLESS),
            lambda: asyncio.run(model.agenerate("a", **ENDLESS)),
            lambda: puna.quantize(sys.argv[1], sys.argv[2], "Q4_0", **CALIBRATION),
        ]:
            threading.Thread(target=work, daemon=True).start()
        next(stream)
        time.sleep(0.5)
        sys.exit(7)
    """
    run_script(PRELUDE + script, tiny_chat, tmp_path / "q.gguf", status=7)
    assert list(tmp_path.iterdir()) == []


def test_a_forked_child_must_make_its_own_objects_and_can(tiny_chat):
    script = """
        expected = model.generate("a", max_tokens=5, seed=1).text
        stream, context = model.stream_generate("a", **ENDLESS), puna.Context(model, threads=2)

        # At the fork, another thread is in the middle of a line of the log.
        logs, forked = threading.Event(), threading.Event()
        logger = logging.getLogger("puna")
        logger.setLevel(logging.INFO)
        logger.addFilter(lambda _: not logs.is_set() and (logs.set() or forked.wait()))
        threading.Thread(target=puna.Engine, args=[model]).start()
        logs.wait()

        if os.fork() == 0:
            signal.alarm(30)
            for call in [lambda: model.chat("Hi"), lambda: context.decode([1]), stream.reply]:
                try:
                    call()
                except puna.ClosedError as error:
                    print("fork" in str(error))
            del stream, context
            print(puna.Model(sys.argv[1]).generate("a", max_tokens=5, seed=1).text == expected)
            sys.exit(3)
        forked.set()
        print(os.waitstatus_to_exitcode(os.wait()[1]), len(context.decode([1])), bool(next(stream)))
    """
    assert run_script(PRELUDE + script, tiny_chat).split() == ["True"] * 4 + ["3", "1", "True"]
