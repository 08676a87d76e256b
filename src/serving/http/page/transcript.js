// Shows the messages of a conversation.
"use strict";

const scroller = byId("scroller");
const transcript = byId("transcript");
const ENDING_NOTES = new Map([
  ["length", "Cut off: the reply reached the token limit or the end of the context."],
  ["stopped", "Stopped."],
]);

/**
 * @param {Object<string, number>} [timings]
 * @returns {string}
 */
function describeSpeed(timings) {
  if (!timings?.predicted_n) return "";
  const count = `${timings.predicted_n} ${timings.predicted_n === 1 ? "token" : "tokens"}`;
  const rate = timings.predicted_per_second;
  return rate > 0 ? `${count} \u00b7 ${Number(rate).toFixed(1)} tokens/s` : count;
}

/**
 * @param {Message} reply
 * @returns {string}
 */
function describePrompt({ model, timings }) {
  if (!timings) return "";
  const rate = Math.round(timings.prompt_per_second);
  const prompt = `${timings.prompt_n} new tokens at ${rate} tokens/s, ${timings.cache_n} cached`;
  return `${model}\nPrompt: ${prompt}`;
}

let followedScrollTop = NaN;

/**
 * Makes a change, and stays at the end unless the user has scrolled away.
 * @param {() => void} change
 */
function followingTheEnd(change) {
  const distance = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  const isFollowing = distance < 4 || scroller.scrollTop === followedScrollTop;
  change();
  if (isFollowing) scrollToEnd();
  else followedScrollTop = NaN;
}

function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
  // At the very top, staying put cannot be told from scrolling back there.
  followedScrollTop = scroller.scrollTop || NaN;
}

class QuestionView {
  /**
   * @param {Message} question
   * @param {(text: string) => void} resend
   */
  constructor({ content }, resend) {
    this.resend = resend;
    this.editButton = button("Edit", { class: "quiet needs-idle" }, () => this.edit(content));
    const copy = button("Copy", { class: "quiet" }, (pressed) => copyText(content, pressed));
    this.parts = [
      element("div", { class: "text", dir: "auto" }, content),
      element("footer", {}, this.editButton, copy),
    ];
    this.element = element("article", { class: "user", "aria-label": "You" }, ...this.parts);
  }

  /** @param {string} text */
  edit(text) {
    const cancel = () => {
      this.element.replaceChildren(...this.parts);
      this.editButton.focus();
    };
    const field = element("textarea", { "aria-label": "Edited message", dir: "auto", rows: "1" });
    const buttons = element(
      "div",
      { class: "buttons" },
      element("span", { class: "hint" }, "Replaces all later messages."),
      button("Cancel", {}, cancel),
      element("button", { class: "primary" }, "Resend"),
    );
    const form = element("form", { class: "editor" }, field, buttons);
    onSubmit(form, () => field.value.trim() && this.resend(field.value));
    form.addEventListener("keydown", (event) => isEscape(event) && cancel());
    actAsMessageField(field);
    this.element.replaceChildren(form);
    field.value = text;
    fitToText(field);
    field.focus();
  }
}

class ReplyView {
  /**
   * @param {Message} reply
   * @param {?() => void} retry
   */
  constructor(reply, retry) {
    this.reply = reply;
    this.reasoning = new MarkdownView();
    this.answer = new MarkdownView("answer");
    this.foldTitle = element("summary", {});
    this.fold = element("details", { class: "reasoning" }, this.foldTitle, this.reasoning.element);
    this.fold.addEventListener("toggle", () => this.draw());
    this.ending = element("p", { class: "hint ending" });
    this.error = element("p", { class: "notice" });
    this.speed = element("span", { class: "hint speed" });
    const footer = element(
      "footer",
      {},
      button("Copy", { class: "quiet" }, (pressed) => copyText(reply.content, pressed)),
      retry ? button("Retry", { class: "quiet needs-idle" }, retry) : "",
      this.speed,
    );
    const parts = [this.fold, this.answer.element, this.ending, this.error, footer];
    this.element = element("article", { class: "assistant", "aria-label": "Model" }, ...parts);
    this.drawIsDue = false;
    this.restUntil = 0;
    this.draw();
  }

  draw() {
    const { content, reasoning = "", ending, error = "", timings } = this.reply;
    const isThinking = !ending && !content;
    this.element.classList.toggle("streaming", !ending);
    this.element.setAttribute("aria-busy", String(!ending));
    this.fold.hidden = !reasoning;
    const foldTitle = isThinking ? "Reasoning\u2026" : "Reasoning";
    // Replacing the text under a pressed pointer would swallow the click.
    if (this.foldTitle.textContent !== foldTitle) this.foldTitle.textContent = foldTitle;
    if (this.fold.open) this.reasoning.show(reasoning, isThinking);
    this.answer.show(content, !ending);
    this.ending.textContent = ENDING_NOTES.get(ending) ?? "";
    this.error.textContent = error;
    this.speed.textContent = describeSpeed(timings);
    this.speed.title = describePrompt(this.reply);
  }

  /** Spends at most a tenth of the time on drawing, since the model may need the same cores. */
  drawSoon() {
    if (this.drawIsDue) return;
    this.drawIsDue = true;
    setTimeout(() => {
      const start = performance.now();
      followingTheEnd(() => this.draw());
      const end = performance.now();
      this.restUntil = end + Math.max(50, 9 * (end - start));
      this.drawIsDue = false;
    }, this.restUntil - performance.now());
  }
}

/**
 * @param {Message[]} messages
 * @param {{resend: (index: number, text: string) => void, retry: () => void}} actions
 * @returns {(QuestionView | ReplyView)[]}
 */
function showTranscript(messages, actions) {
  const views = messages.map((message, index) =>
    message.role === "user"
      ? new QuestionView(message, (text) => actions.resend(index, text))
      : new ReplyView(message, index === messages.length - 1 ? actions.retry : null),
  );
  transcript.replaceChildren(...views.map((view) => view.element));
  scrollToEnd();
  return views;
}
