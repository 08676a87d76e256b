// The open conversation: sending, stopping, editing, retrying and switching.
"use strict";

const draft = byId("draft");
/** @type {Conversation} */
let conversation;
/** @type {(QuestionView | ReplyView)[]} */
let messageViews = [];
/** @type {?{controller: AbortController, ended: Promise<void>}} */
let replyInProgress = null;
let lastSaveFailed = false;

/** @param {string} text */
function showRequestError(text) {
  byId("request-error").textContent = text;
}

function showMessages() {
  messageViews = showTranscript(conversation.messages, { resend, retry });
}

/** Updates the list, and puts the conversation in the address so that a reload returns to it. */
function showPlace() {
  const fragment = conversation.revision ? `#${conversation.id}` : "";
  history.replaceState(null, "", location.href.split("#")[0] + fragment);
  showChatList(conversation.id, { open: switchTo, remove: removeConversation });
}

/** @param {string} id of a saved conversation; any other starts a new one */
function openConversation(id) {
  conversation = loadConversation(id) ?? { id: randomId(), messages: [] };
  lastSaveFailed = false;
  showRequestError("");
  showMessages();
  showPlace();
}

/** Saves the conversation as it would stand if the page closed now. */
function saveProgress() {
  const { messages } = conversation;
  conversation.messages = messages.map((message) =>
    message.role === "assistant" ? { ...message, ending: message.ending ?? "stopped" } : message,
  );
  lastSaveFailed = !saveConversation(conversation);
  conversation.messages = messages;
  showPlace();
}

function focusDraft() {
  // On a touch screen the keyboard would come up over the reply.
  if (!isTouchScreen()) draft.focus();
}

/** @param {string} text */
function setDraft(text) {
  draft.value = text;
  fitToText(draft);
}

/** @param {boolean} replying */
function showReplying(replying) {
  const stopHadFocus = document.activeElement === byId("stop");
  transcript.classList.toggle("replying", replying);
  byId("send").hidden = replying;
  byId("stop").hidden = !replying;
  if (replying || stopHadFocus) focusDraft();
}

/**
 * @param {Message} message
 * @returns {boolean}
 */
function hasText(message) {
  return Boolean(message.content || message.reasoning);
}

/**
 * Streams the reply to `messages`, which replace the conversation's own. If it fails or is stopped
 * before any text comes, the conversation is put back and `giveBack` returns what the user typed.
 * @param {Message[]} messages
 * @param {() => void} giveBack
 * @param {AbortSignal} signal
 */
async function receiveReply(messages, giveBack, signal) {
  const previous = conversation.messages;
  const reply = { role: "assistant", content: "", reasoning: "" };
  conversation.messages = [...messages, reply];
  showMessages();
  const view = messageViews.at(-1);
  let hasBegun = false;
  try {
    if (!modelMenu.value) await loadModels();
    reply.model = modelMenu.value;
    await streamReply(buildRequest(messages), reply, signal, () => {
      view.drawSoon();
      if (hasBegun || !hasText(reply)) return;
      hasBegun = true;
      saveProgress();
    });
  } catch (error) {
    reply.ending = signal.aborted ? "stopped" : "error";
    if (!signal.aborted) reply.error = error.message;
    if (!hasBegun) {
      conversation.messages = previous;
      showRequestError(reply.error ?? "");
      showMessages();
      giveBack();
      return;
    }
  }
  followingTheEnd(() => view.draw());
  saveProgress();
  byId("announcement").textContent =
    reply.error ?? ENDING_NOTES.get(reply.ending) ?? "The reply is complete.";
}

/**
 * @param {Message[]} messages
 * @param {() => void} giveBack
 */
function ask(messages, giveBack) {
  if (replyInProgress) return;
  const controller = new AbortController();
  showRequestError("");
  byId("announcement").textContent = "";
  showReplying(true);
  const ended = receiveReply(messages, giveBack, controller.signal).finally(() => {
    replyInProgress = null;
    followingTheEnd(() => showReplying(false));
  });
  replyInProgress = { controller, ended };
}

function sendDraft() {
  const content = draft.value;
  if (replyInProgress || !content.trim()) return;
  setDraft("");
  ask([...conversation.messages, { role: "user", content }], () => {
    setDraft(draft.value ? `${content}\n\n${draft.value}` : content);
  });
}

/**
 * @param {number} index of the edited message
 * @param {string} content
 */
function resend(index, content) {
  const messages = [...conversation.messages.slice(0, index), { role: "user", content }];
  ask(messages, () => messageViews[index].edit(content));
}

function retry() {
  ask(conversation.messages.slice(0, -1), focusDraft);
}

async function stopReply() {
  replyInProgress?.controller.abort();
  await replyInProgress?.ended;
}

/** @param {string} id */
async function switchTo(id) {
  revealChatList(false);
  if (id !== conversation.id) {
    await stopReply();
    openConversation(id);
  }
  focusDraft();
}

/** @param {string} id */
async function removeConversation(id) {
  if (id === conversation.id) await stopReply();
  deleteConversation(id);
  if (id === conversation.id) openConversation("");
  else if (lastSaveFailed) saveProgress();
  else showPlace();
}

/**
 * Follows another tab's change, unless that would discard something held only here.
 * @param {StorageEvent} event
 */
function followOtherTab({ key }) {
  const isBusy = replyInProgress || lastSaveFailed || transcript.querySelector(".editor");
  if (key === CONVERSATION_PREFIX + conversation.id && !isBusy) openConversation(conversation.id);
  else showPlace();
}

actAsMessageField(draft);
onSubmit(byId("composer"), sendDraft);
byId("stop").addEventListener("click", stopReply);
byId("new-chat").addEventListener("click", () => switchTo(""));
addEventListener("keydown", (event) => {
  if (isEscape(event) && !document.querySelector("dialog[open]")) stopReply();
});
addEventListener("storage", followOtherTab);
addEventListener("hashchange", () => switchTo(location.hash.slice(1)));
addEventListener("pagehide", () => {
  if (replyInProgress && hasText(conversation.messages.at(-1))) saveProgress();
});

openConversation(location.hash.slice(1));
focusDraft();
loadModels().catch((error) => showRequestError(error.message));
