"""A conversation that its template rejects, and tool results out of order, through the server."""

from serving import CHATML

NO_SYSTEM = (
    "{% for m in messages if m.role == 'system' %}{{ raise_exception('no system') }}{% endfor %}"
    + CHATML
)
CHAT = {
    "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
}


def test_a_misfit_is_fitted_and_reported_unless_strict(serve, tiny_chat, tmp_path):
    (tmp_path / "chat.jinja").write_text(NO_SYSTEM)
    options = [tiny_chat, "-t", 1, "--chat-template-file", tmp_path / "chat.jinja"]
    server = serve(*options)
    shown = server.post("/apply-template", CHAT)
    assert shown["prompt"] == "<|im_start|>user\nBe brief.\n\nHi<|im_end|>\n<|im_start|>assistant\n"
    assert "system message" in shown["warnings"][0]
    assert server.chat(**CHAT, max_tokens=1)["warnings"] == shown["warnings"]
    assert "no system" in serve(*options, "--strict").refusal("/v1/chat/completions", CHAT)


def test_run_fits_its_system_message(puna, tiny_chat, tmp_path):
    (tmp_path / "chat.jinja").write_text(NO_SYSTEM)
    options = ["-n", 1, "--temp", 0, "--chat-template-file", tmp_path / "chat.jinja"]
    options += ["--regex", "[a-z]"]
    assert "system message" in puna("run", tiny_chat, "Hi", "--system", "Rule.", *options).stderr


def test_ollamas_results_keep_their_calls_by_name(tiny_server):
    calls = [{"function": {"name": name, "arguments": {}}} for name in "fg"]
    opening = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": calls}]
    f, g = ({"role": "tool", "tool_name": name, "content": name * 40} for name in "fg")

    def logprobs(*results):
        body = {"model": "tiny", "messages": [*opening, *results], "stream": False}
        body |= {"logprobs": True, "options": {"num_predict": 1, "temperature": 0}}
        return tiny_server.post("/api/chat", body)["logprobs"]

    swapped = f | {"content": g["content"]}, g | {"content": f["content"]}
    assert logprobs(g, f) == logprobs(f, g) != logprobs(*swapped)
