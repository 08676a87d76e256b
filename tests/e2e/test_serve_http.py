"""The gate, the limits, disconnects and shutdown."""

import http.client
import json
import re
import signal

import numpy as np
import pytest
from serving import HI, chat_model, wait_until

ENDLESS = {"prompt": "a", "ignore_eos": True}
SHORT = {"prompt": "a", "max_tokens": 3, "ignore_eos": True}


def response_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def exchange(server, data):
    with server.connect() as connection:
        connection.sendall(data)
        return response_on(connection)


@pytest.mark.parametrize("kind", ["application/json", "text/plain"])
def test_another_site_is_refused_until_it_is_listed(serve, tiny_server, tiny_chat, kind):
    def post(server, origin):
        headers = {"Origin": origin, "Content-Type": kind}
        return server.http.post("/completion", content=json.dumps(SHORT), headers=headers)

    for origin in ("https://site.example", "null", "http://127.0.0.1:1"):
        refused = post(tiny_server, origin)
        assert refused.status_code == 403 and "--allow-origin" in refused.text
        assert "access-control-allow-origin" not in refused.headers
    assert post(tiny_server, tiny_server.url).status_code == 200
    server = serve(tiny_chat, "--allow-origin", "https://site.example", "--api-key", "k")
    asking = {"Origin": "https://site.example", "Access-Control-Request-Headers": "authorization"}
    preflight = server.http.options("/completion", headers=asking)
    assert preflight.headers["access-control-allow-headers"] == "authorization"
    server.http.headers["Authorization"] = "Bearer k"
    allowed = post(server, "https://site.example")
    assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (
        200,
        asking["Origin"],
    )
    assert post(server, "https://site.example.org").status_code == 403


def test_a_host_name_is_refused_until_it_is_listed(serve, tiny_server, tiny_chat):
    def get(server, host):
        return server.http.get("/v1/models", headers={"Host": host})

    assert "--allow-host" in get(tiny_server, "models.example:80").text
    assert [get(tiny_server, host).status_code for host in ("localhost:1", "[::1]:1")] == [200, 200]
    assert get(serve(tiny_chat, "--allow-host", "models.example"), "Models.example:80").is_success


def test_a_wide_bind_needs_a_key(refused):
    message = refused("serve", "no-such-model", "--host", "0.0.0.0", status=2)
    assert "--api-key" in message and "--no-api-key" in message
    assert "--api-key" in refused("serve", "no-such-model", "--api-key", "", status=2)


def test_with_a_key_every_route_but_health_needs_it(serve, refused, tiny_chat, tmp_path):
    keys = tmp_path / "keys.txt"
    keys.write_bytes("one\r\n\r\n# a comment\r\n two \r\n".encode("utf-8-sig"))
    server = serve(tiny_chat, "--api-key-file", keys)
    for path in ("/", "/props", "/metrics", "/v1/models", "/api/tags", "/api/version", "/other"):
        assert server.http.get(path).status_code == 401
    assert server.http.get("/health").status_code == 200
    assert server.post("/v1/messages", {}, 401)["error"]["type"] == "authentication_error"
    assert isinstance(server.post("/api/chat", {}, 401)["error"], str)
    server.post("/completion", SHORT, 401, headers={"Authorization": "Bearer on"})
    server.post("/completion", SHORT, headers={"Authorization": "Bearer one"})
    server.post("/completion", SHORT, headers={"x-api-key": "two"})
    keys.write_text("\n")
    assert "no key" in refused("serve", tiny_chat, "--api-key-file", keys)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "not valid JSON"),
        (b'{"prompt": "a"', "not valid JSON"),
        (b'{"prompt": "\xff"}', "not valid JSON"),
        (b'{"prompt": "a", "seed": 1e999}', "not valid JSON"),
        (b"[]", "JSON object"),
        (b"[" * 100000, "128 levels"),
        (json.dumps({str(key): 0 for key in range(300000)}).encode(), "missing"),
    ],
    ids=range(7),
)
def test_a_malformed_body_is_a_400_on_every_api(tiny_server, body, named):
    for path in ("/completion", "/v1/chat/completions", "/v1/responses", "/v1/messages"):
        response = tiny_server.http.post(path, content=body)
        assert response.status_code == 400 and named in response.json()["error"]["message"]


def test_any_field_with_a_value_of_any_type_is_never_a_500(serve, tiny_chat):
    tiny_server = serve(tiny_chat, "-n", 1)
    text = {"type": "text", "text": "a"}
    call = {"id": "1", "function": {"name": "f", "arguments": {}}}
    turns = [{"role": "user", "content": [text]}, {"role": "assistant", "tool_calls": [call]}]
    use = {"type": "tool_use", "id": "1", "name": "f", "input": {}}
    options = {"stop": ["x"], "logit_bias": [[1, 1]], "samplers": ["top_k"], "seed": 1}
    requests = {
        "/completion": {"prompt": [[1, "a"]], "response_fields": ["a/b"]} | options,
        "/v1/completions": {
            "prompt": ["a"],
            "logprobs": 1,
            "stream_options": {"include_usage": True},
        },
        "/v1/chat/completions": {"messages": turns, "tool_choice": {"function": {"name": "f"}}},
        "/v1/responses": {
            "input": [{"role": "user", "content": "a"}],
            "text": {"format": {"type": "text"}},
        },
        "/v1/messages": {
            "max_tokens": 1,
            "system": [text],
            "messages": [{"role": "assistant", "content": [use]}],
        },
        "/api/chat": {"messages": turns[1:], "options": options, "think": False, "keep_alive": 1},
        "/api/generate": {"prompt": "a", "context": [1], "format": ""},
        "/infill": {"input_prefix": "a", "input_suffix": "b", "input_extra": [{"text": "c"}]},
    }

    def variants(value):
        yield from (None, True, -7, 2.5, 1e30, "", "x", [], [[]], {}, {"type": 1})
        if isinstance(value, dict):
            yield from (value | {key: new} for key in value for new in variants(value[key]))
        if isinstance(value, list):
            for i, item in enumerate(value):
                yield from ([*value[:i], new, *value[i + 1 :]] for new in variants(item))

    for path, request in requests.items():
        for body in variants(request):
            response = tiny_server.http.post(path, json=body)
            assert response.status_code in (200, 400), (path, body, response.text)


def test_limits_on_size_and_idle_time(serve, tiny_chat):
    server = serve(tiny_chat, "--max-body", "1000", "--idle-timeout", 1)
    assert "--max-body" in server.refusal("/completion", {"prompt": "a" * 3_000_000}, 413)
    assert server.http.post("/completion", content=iter([b" " * 600] * 2)).status_code == 413
    assert server.http.get("/props", headers={"X-Long": "a" * 40000}).status_code == 431
    assert exchange(server, b"hello there\r\n\r\n")[0] == 400
    assert server.http.get("/completion").status_code == 405
    for sent in (
        b"",
        b"POST /completion HT",
        b"POST /completion HTTP/1.1\r\nContent-Length: 9\r\n\r\n{",
    ):
        with server.connect() as connection:
            connection.sendall(sent)
            assert connection.recv(1) == b""


def test_continue_pipelining_and_old_clients(tiny_server):
    body = json.dumps(SHORT | {"stream": True}).encode()
    head = b"POST /completion HTTP/1.%d\r\nContent-Length: %d\r\n%s\r\n"
    with tiny_server.connect() as connection:
        connection.sendall(head % (1, len(body), b"Expect: 100-continue\r\n"))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body + b"HEAD / HTTP/1.1\r\n\r\n" + head % (0, len(body), b"") + body)
        received = connection.makefile("rb").read()
    assert re.findall(rb"HTTP/1.(\d) (\d+)", received) == [(b"1", b"200")] * 2 + [(b"0", b"200")]
    assert received.count(b'"stop":true') == 2 and b"<html" not in received


@pytest.mark.parametrize("stream", [False, True])
def test_a_closed_connection_frees_its_request_wherever_it_is(serve, smol_135m, stream):
    server = serve(smol_135m, "--parallel", 2, "--max-queue", 1)
    connections = []
    for body, metric, count in [
        (ENDLESS, "tokens_predicted_total", 1),
        (ENDLESS | {"prompt": "7" * 8000}, "requests_processing", 2),
        (ENDLESS, "requests_deferred", 1),
    ]:
        connections.append(server.begin("/completion", body | {"stream": stream}))
        wait_until(lambda metric=metric, count=count: server.metric(metric) >= count)
    assert "--max-queue" in server.refusal("/completion", SHORT, 429)
    connections.pop().close()
    wait_until(lambda: server.metric("requests_deferred") == 0)
    assert server.metric("requests_processing") == 2
    for connection in connections:
        connection.close()
    wait_until(lambda: server.metric("requests_processing") == 0)
    assert server.metric("pool_busy_bytes") == 0
    assert server.metric("prompt_tokens_total") < 8000 > server.metric("tokens_predicted_total")


def test_500_connections_are_all_answered(tiny_server):
    bodies = [SHORT | {"prompt": "a" * (1 + i)} for i in range(500)]
    connections = [tiny_server.begin("/completion", body) for body in bodies]
    for size, connection in enumerate(connections, 1):
        with connection:
            status, body = response_on(connection)
        assert (status, json.loads(body)["tokens_evaluated"]) == (200, size)


def test_sigterm_ends_the_requests_under_way_and_a_second_cancels_them(serve, smol_135m):
    server = serve(smol_135m)
    with (
        server.connect() as idle,
        server.begin("/completion", ENDLESS | {"n_predict": 40}) as finite,
        server.begin("/v1/completions", ENDLESS | {"stream": True}) as endless,
    ):
        wait_until(lambda: server.metric("requests_processing") == 2)
        server.process.send_signal(signal.SIGTERM)
        assert idle.recv(1) == b""
        assert json.loads(response_on(finite)[1])["tokens_predicted"] == 40
        server.process.send_signal(signal.SIGTERM)
        assert b'data: {"error"' in response_on(endless)[1]
    assert server.process.wait(60) == 0


def test_logits_that_are_not_finite_fail_only_that_request(serve, tmp_path):
    def break_z(tensors):
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].copy()
        tensors["model.embed_tokens.weight"][ord("Z"), 0] = np.inf

    model = chat_model(tmp_path, change_weights=break_z)
    config = json.loads((model / "config.json").read_text()) | {"tie_word_embeddings": False}
    (model / "config.json").write_text(json.dumps(config))
    server = serve(model)
    assert "not finite" in server.refusal("/completion", {"prompt": "Z"}, 500)
    assert "not finite" in server.events("/completion", {"prompt": "Z"})[-1]["error"]["message"]
    server.chat(HI, max_tokens=1)
