"""--request-memory: what does not fit waits or is refused, and small requests go on."""

import http.client
import json
import select
import socket

import pytest
from serving import scripted_model, together, wait_until

SHORT = {"prompt": "a", "max_tokens": 3, "ignore_eos": True}
MIB = 1 << 20


def response_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def announce(server, size):
    """Sends the header of a request with a body of this size, and waits until it is read."""
    connection = server.connect()
    head = f"POST /completion HTTP/1.1\r\nContent-Length: {size}\r\nExpect: 100-continue\r\n\r\n"
    connection.sendall(head.encode())
    assert b" 100 " in connection.recv(100)
    return connection


def padded(size):
    return json.dumps(SHORT).encode().ljust(size)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_large_bodies_take_turns_and_all_are_answered(serve, tiny_chat, is_chunked):
    server = serve(tiny_chat, "--request-memory", "16MiB", "--max-body", "2MiB")
    body = padded(2 * MIB)

    def send(_):
        content = iter([body[:MIB], body[MIB:]]) if is_chunked else body
        return server.http.post("/completion", content=content).status_code

    assert together(send, range(12)) == [200] * 12


def test_a_stalled_body_holds_up_no_small_one_and_yields_to_a_large_one(serve, tiny_chat):
    server = serve(tiny_chat, "--request-memory", "16MiB")
    with announce(server, 3 * MIB) as stalled, announce(server, 100_000) as waiting:
        waiting.sendall(padded(100_000))
        assert server.http.post("/completion", content=padded(60_000)).status_code == 200
        assert response_on(waiting)[0] == 200
        assert select.select([stalled], [], [], 0)[0] == [stalled]
        status, body = response_on(stalled)
        assert status == 408 and b"too slowly" in body


def test_what_can_never_fit_is_refused_with_the_remedy(serve, tiny_chat):
    server = serve(tiny_chat, "--request-memory", "16MiB")
    nested = json.loads("[" * 100 + "]" * 100)
    for path, body in [
        ("/completion", SHORT | {"other": [nested] * 1000}),
        ("/tokenize", {"content": "7 " * 20_000, "with_pieces": True}),
        ("/completion", SHORT | {"prompt": ["a" * 30_000] * 20}),
        ("/completion", SHORT | {"stop": [x * 4000 for x in "abcdefghij"], "n": 128}),
        ("/completion", {"prompt": "a", "n": 16, "n_probs": 100, "ignore_eos": True}),
        ("/v1/completions", {"prompt": ["a"] * 2048, "suffix": "a" * 1_000_000}),
        ("/v1/completions", SHORT | {"prompt": "a" * 3000, "echo": True, "logprobs": 100}),
    ]:
        assert "--request-memory" in server.refusal(path, body), path
    server.post("/completion", SHORT)


def test_responses_that_nobody_reads_are_counted_until_their_clients_go(serve, tmp_path):
    server = serve(scripted_model(tmp_path, ["x" * 1000]), "--request-memory", "96MiB")
    token = server.post("/completion", {"prompt": "a", "return_tokens": True})["tokens"][0]
    body = {"tokens": [token] * 10_000}
    readers, statuses = [], []
    while 429 not in statuses:
        assert len(readers) < 4
        readers.append(server.begin("/detokenize", body))
        statuses.append(int(readers[-1].recv(12, socket.MSG_WAITALL)[9:]))
    assert statuses[0] == 200
    server.post("/completion", SHORT)
    for reader in readers:
        reader.close()
    wait_until(lambda: server.http.post("/detokenize", json=body).status_code == 200)
    for _ in range(5):
        assert server.post("/detokenize", body)["content"] == "x" * 10_000_000
