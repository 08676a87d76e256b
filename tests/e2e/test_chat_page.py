"""The chat page, served by `puna serve` and driven in Chromium."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

COMPLETIONS = "**/v1/chat/completions"
REAL_REPLY_MS = 60_000


def events(*chunks):
    body = ": ping\n\n" + "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    return {"content_type": "text/event-stream", "body": body}


def delta(**fields):
    return {"choices": [{"delta": fields, "finish_reason": None}]}


def finished(content, reasoning=""):
    end = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
    return events(delta(reasoning_content=reasoning), delta(content=content), end)


class Tab:
    def __init__(self, page):
        self.page = page
        self.draft = page.get_by_label("Message", exact=True)
        self.questions = page.locator(".user .text")
        self.answers = page.locator(".answer")
        self.chats = page.locator("#chat-list .title")
        self.requests = []
        page.on("request", self.record)

    def record(self, request):
        if request.method == "POST":
            self.requests.append(request.post_data_json)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def script(self, response):
        self.page.route(COMPLETIONS, lambda route: route.fulfill(**response), times=1)

    def await_end(self):
        expect(self.button("Send")).to_be_visible(timeout=REAL_REPLY_MS)

    def send(self, text):
        self.draft.fill(text)
        self.draft.press("Enter")

    def ask(self, text, response=None):
        if response:
            self.script(response)
        self.send(text)
        self.await_end()

    def configure(self, values):
        self.button("Settings").click()
        for label, value in values.items():
            self.page.get_by_label(label).fill(value)
        self.button("Save").click()

    def sent_contents(self):
        return [message["content"] for message in self.requests[-1]["messages"]]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser, serve, smol_135m):
    """Opens the page. A script error, a policy violation or an outside request fails the test."""
    contexts, faults = [], []

    def open_page(*server_options, init_script="", **context_options):
        url = serve(smol_135m, *server_options).url + "/"
        context = browser.new_context(**context_options)
        contexts.append(context)
        context.add_init_script(init_script)
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        context.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
        tab = Tab(context.new_page())
        tab.page.goto(url)
        return tab

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def test_a_real_model_answers_with_the_settings_and_can_be_stopped(visit):
    tab = visit()
    page = tab.page
    expect(page.get_by_label("Model", exact=True)).to_have_value(re.compile("."))
    tab.button("Settings").click()
    expect(page.get_by_label("Temperature")).to_have_attribute("placeholder", re.compile(r"^\d"))
    expect(page.locator("#model-facts")).to_have_text(re.compile(r"holds [\d,]+ tokens"))
    page.keyboard.press("Escape")

    sampler = {"Temperature": "0", "Top-k": "20", "Top-p": "0.9", "Min-p": "0.1", "Seed": "7"}
    penalties = {"Repeat penalty": "1", "Presence penalty": "0", "Frequency penalty": "0"}
    tab.configure(sampler | penalties | {"System prompt": "Be exact.", "Max tokens": "7"})
    tab.ask("What is the capital of France?")
    expect(tab.answers).to_contain_text("Paris")
    expect(page.locator(".speed")).to_have_text(re.compile(r"^7 tokens . \d+\.\d tokens/s$"))
    expect(page.locator(".ending")).to_contain_text("Cut off")
    assert tab.sent_contents() == ["Be exact.", "What is the capital of France?"]
    assert (tab.requests[-1]["temperature"], tab.requests[-1]["top_p"]) == (0, 0.9)

    tab.button("New chat").click()
    tab.configure({"System prompt": "", "Max tokens": ""})
    tab.send("Write a long story about a llama.")
    expect(tab.answers).to_have_text(re.compile(r"\w+ \w+ \w+"), timeout=REAL_REPLY_MS)
    page.keyboard.press("Escape")
    expect(page.locator(".ending")).to_have_text("Stopped.")
    assert "max_tokens" not in tab.requests[-1]
    partial = tab.answers.text_content()
    page.reload()
    expect(tab.answers).to_have_text(partial)
    expect(tab.chats).to_have_count(2)


def test_model_output_never_becomes_html(visit):
    tab = visit()
    markup = '<script>document.title = "ran"</script> <img src="pixel.png"> <b>bold</b>'
    links = "[a](javascript:void(0)) [b](data:text/html,b) [c](/health) ![d](https://d.invalid/d)"
    text = f"{markup}\n\n{links}\n\n```<i>\n{markup}\n```\n\n|{markup}|\n|-|"
    tab.ask(markup, finished(text, reasoning=markup))
    tab.page.locator("summary").click()
    expect(tab.page.locator(".reasoning .markdown")).to_have_text(markup)
    for shown in [tab.questions, tab.answers.locator("p").first, tab.answers.locator("pre")]:
        expect(shown).to_have_text(markup)
    expect(tab.page.locator(":is(main, nav) :is(script, img, b, i)")).to_have_count(0)
    link = tab.answers.locator("a")
    expect(link).to_have_attribute("href", "https://d.invalid/d")
    expect(link).to_have_attribute("rel", "noopener noreferrer")


# Grows the text a character at a time, so that updating the elements is checked with the parser.
RENDER = """([text, growing]) => {
  const view = new MarkdownView();
  for (let end = 0; end < text.length; end++) view.show(text.slice(0, end), true);
  view.show(text, growing);
  view.element.querySelectorAll(".code-bar").forEach((bar) => bar.remove());
  return view.element.innerHTML.replace(/ (?!href)\\w+="[^"]*"|<\\/?(div|span)[^>]*>/g, "");
}"""
WHOLE_TEXTS = {
    "# A\nb\n\n---": "<h2>A</h2><p>b</p><hr>",
    "**a *b*** ~~c~~": "<p><strong>a <em>b</em></strong> <del>c</del></p>",
    "a_b_c 2*3*4 5 * 6 \\*d\\* **e": "<p>a_b_c 2*3*4 5 * 6 *d* **e</p>",
    "`*a*` ``b`c`` `d": "<p><code>*a*</code> <code>b`c</code> `d</p>",
    "(http://a.invalid/b_(c)).": '<p>(<a href="http://a.invalid/b_(c)">http://a.invalid/b_(c)</a>).</p>',
    "[*a*](mailto:b) [c]": '<p><a href="mailto:b"><em>a</em></a> [c]</p>',
    "1. a\n  - b\n\n2. c": "<ol><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>",
    "- a\n  ```\n   b\n  ```\nc": "<ul><li><p>a</p><pre><code> b</code></pre><p>c</p></li></ul>",
    "````\n```\n# a\n````": "<pre><code>```\n# a</code></pre>",
    "> a\n> > b": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote>",
    "a|b\n-|-:\n1|2\\|3": "<table><thead><tr><th>a</th><th>b</th></tr></thead>"
    "<tbody><tr><td>1</td><td>2|3</td></tr></tbody></table>",
}
GROWING_TEXTS = {
    "a **b": "<p>a <strong>b</strong></p>",
    "a **b*": "<p>a <strong>b</strong></p>",
    "a `b": "<p>a <code>b</code></p>",
    "[a](http://b.inv": "<p>a</p>",
    "```\na\n``": "<pre><code>a</code></pre>",
    "|a|\n|-": "<table><thead><tr><th>a</th></tr></thead><tbody></tbody></table>",
}


def test_markdown_whole_and_half_streamed(visit):
    page = visit().page
    for growing, cases in [(False, WHOLE_TEXTS), (True, GROWING_TEXTS)]:
        assert {text: page.evaluate(RENDER, [text, growing]) for text in cases} == cases


def test_repetitive_output_stays_fast_and_shallow(visit):
    page = visit().page
    measure = """(piece) => {
      const depth = (trees) =>
        trees.reduce((most, tree) => Math.max(most, tree.tag ? 1 + depth(tree.children) : 0), 0);
      const text = "a" + "\\n" + piece.repeat(100000 / piece.length) + " a*".repeat(5000);
      const start = performance.now();
      const trees = parseMarkdown(text, true);
      return [performance.now() - start, depth(trees)];
    }"""
    for piece in ["> ", "- ", "*a ", "[", "[a](", "`", "` ``", " ", "|", "a|\n", "<http:", "#"]:
        milliseconds, depth = page.evaluate(measure, piece)
        assert milliseconds < 2000 and depth < 100, piece


def test_reasoning_copy_retry_and_edit(visit):
    tab = visit(permissions=["clipboard-read", "clipboard-write"])
    page = tab.page
    tab.ask("one", finished("```py\nprint(1)\n```", reasoning="Let me see."))
    assert tab.requests[0].keys() == {"model", "messages", "stream", "timings_per_token"}
    expect(page.get_by_text("Let me see.")).to_be_hidden()
    page.locator("summary").press("Enter")
    expect(page.get_by_text("Let me see.")).to_be_visible()
    page.locator(".copy-code").click()
    expect(page.locator(".copy-code")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "print(1)"

    tab.ask("two", finished("first try"))
    assert tab.requests[1]["messages"][1]["reasoning_content"] == "Let me see."
    tab.script(finished("second try"))
    tab.button("Retry").press("Enter")
    expect(tab.answers.last).to_have_text("second try")
    assert tab.requests[2] == tab.requests[1]

    tab.script(finished("anew"))
    tab.button("Edit").first.press("Enter")
    page.keyboard.type(" more\n")
    expect(tab.answers).to_have_text(["anew"])
    assert tab.sent_contents() == ["one more"]
    expect(tab.draft).to_be_focused()


def test_errors_lose_nothing(visit):
    tab = visit()
    page = tab.page
    refusal = {"status": 400, "json": {"error": {"message": "too long"}}}
    tab.ask("one", refusal)
    expect(page.get_by_role("alert")).to_have_text("too long")
    expect(tab.draft).to_have_value("one")
    expect(tab.questions).to_have_count(0)

    tab.ask("one", events(delta(content="half"), {"error": {"message": "out of memory"}}))
    expect(page.locator(".assistant .notice")).to_have_text("out of memory")
    tab.ask("two", events(delta(content="part")))
    expect(page.locator(".assistant .notice").last).to_contain_text("connection closed")

    tab.script(refusal)
    tab.button("Edit").first.click()
    page.keyboard.type(" more\n")
    expect(page.get_by_role("alert")).to_have_text("too long")
    expect(page.get_by_label("Edited message")).to_have_value("one more")
    expect(tab.answers).to_have_text(["half", "part"])


def test_two_tabs_keep_each_others_conversations(visit):
    first = visit()
    second = Tab(first.page.context.new_page())
    second.page.goto(first.page.url)
    first.ask("apples", finished("red"))
    second.ask("pears", finished("green"))
    expect(first.chats).to_have_text(["pears", "apples"])

    second.button("apples").click()
    first.ask("more", finished("sweet"))
    expect(second.answers).to_have_text(["red", "sweet"])

    # Both change the same conversation at once.
    second.button("Edit").first.click()
    first.ask("again", finished("crisp"))
    second.script(finished("tart"))
    second.page.keyboard.type(" too\n")
    expect(first.chats).to_have_text(["apples too", "apples", "pears"])
    first.page.reload()
    expect(first.answers).to_have_text(["red", "sweet", "crisp"])

    first.page.once("dialog", lambda dialog: dialog.accept())
    first.button("Delete pears").click()
    expect(second.chats).to_have_text(["apples too", "apples"])


def test_later_damaged_and_full_storage(visit):
    tab = visit()
    page = tab.page
    later = json.dumps({"version": 2, "messages": [{"role": "user", "content": "later"}]})
    stored = {"puna.settings": later, "puna.conversation.a": later, "puna.conversation.b": "{"}
    page.evaluate("(items) => Object.assign(localStorage, items)", stored)
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("newer Puna")
    tab.configure({"Seed": "3"})
    tab.ask("one", finished("saved"))
    assert tab.requests[0]["seed"] == 3
    expect(tab.chats).to_have_text(["one"])
    assert stored.items() <= page.evaluate("({...localStorage})").items()

    page.evaluate("""() => {
      for (let size = 1 << 23; size >= 1; size /= 2) {
        try { localStorage.setItem(`filler${size}`, "x".repeat(size)); } catch {}
      }
    }""")
    tab.ask("two", finished("unsaved"))
    expect(page.get_by_role("alert")).to_contain_text("storage is full")
    expect(tab.answers).to_have_text(["saved", "unsaved"])


def test_chat_works_without_storage(visit):
    tab = visit(
        init_script="""for (const name of ["localStorage", "sessionStorage"]) {
          Object.defineProperty(window, name, {
            get() { throw new DOMException("blocked", "SecurityError"); },
          });
        }"""
    )
    tab.ask("one", finished("reply"))
    expect(tab.answers).to_have_text("reply")
    expect(tab.page.get_by_role("alert")).to_contain_text("storage is unavailable")


def test_the_page_asks_for_the_key(visit):
    tab = visit("--api-key", "sesame")
    page = tab.page
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("refused")
    page.keyboard.type("sesame\n")
    expect(page.locator("option")).to_have_count(1)
    page.reload()
    tab.configure({"Max tokens": "2"})
    tab.ask("Hello")
    expect(page.locator(".speed")).to_contain_text("2 tokens")


def test_only_chat_models_are_offered_and_the_choice_is_kept(visit):
    tab = visit()
    kinds = {"a": "completion", "b": "embedding", "c": "completion", "d": "rerank"}
    models = [{"id": name, "capabilities": [kind]} for name, kind in kinds.items()]
    tab.page.route("**/v1/models", lambda route: route.fulfill(json={"data": models}))
    tab.page.reload()
    expect(tab.page.locator("option")).to_have_text(["a", "c"])
    tab.page.get_by_label("Model", exact=True).select_option("c")
    tab.page.reload()
    tab.ask("one", finished("reply"))
    assert tab.requests[0]["model"] == "c"


def test_enter_does_not_send_with_shift_or_while_composing(visit):
    tab = visit()
    tab.page.keyboard.type("one")
    tab.draft.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    tab.page.keyboard.press("Shift+Enter")
    expect(tab.draft).to_have_value("one\n")
    expect(tab.questions).to_have_count(0)


def test_a_phone_fits_wide_replies_and_reaches_the_chats(visit):
    tab = visit(viewport={"width": 340, "height": 640}, has_touch=True, is_mobile=True)
    wide = "w" * 200
    tab.script(finished(f"{wide}\n\n```\n{wide}\n```\n\n|{wide}|\n|-|"))
    tab.send(wide)
    expect(tab.draft).to_have_value(wide + "\n")
    tab.button("Send").tap()
    expect(tab.answers.locator("table")).to_be_visible()
    for frame in ["html", "#scroller"]:
        assert tab.page.locator(frame).evaluate("(frame) => frame.scrollWidth") <= 340
    tab.button("Chats").tap()
    tab.button("New chat").tap()
    expect(tab.answers).to_have_count(0)
    expect(tab.chats).to_be_hidden()
    tab.button("Chats").tap()
    tab.chats.tap()
    expect(tab.answers).to_be_visible()
