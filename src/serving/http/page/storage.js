// Conversations and settings in localStorage. Each conversation has its own key, so tabs that hold
// different conversations never write to the same place.
"use strict";

/**
 * @typedef {Object} Message
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {string} [reasoning]
 * @property {string} [model]
 * @property {Object<string, number>} [timings]
 * @property {string} [ending] the server's finish_reason, "stopped" or "error"
 * @property {string} [error]
 */
/**
 * @typedef {Object} Conversation
 * @property {string} id
 * @property {string} [revision] changes with every save
 * @property {number} [updated] milliseconds since 1970
 * @property {Message[]} messages
 */
/** @typedef {{model: string, fields: Object<string, string>}} Settings */

const STORAGE_VERSION = 1;
const SETTINGS_KEY = "puna.settings";
const CONVERSATION_PREFIX = "puna.conversation.";
const LATER_VERSION =
  "Some saved data is from a newer Puna. It is not shown, and will not be changed.";
const NO_STORAGE = "This browser's storage is unavailable, so chats and settings are not saved.";
const FULL_STORAGE =
  "This browser's storage is full, so the last change was not saved. Delete some chats.";

/** @param {string} text */
function showStorageNotice(text) {
  byId("storage-notice").textContent = text;
}

/** @returns {string} */
function randomId() {
  // crypto.randomUUID is missing over plain HTTP.
  return crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
}

/**
 * @param {string} key
 * @returns {?Object} the record, of whatever version; null if absent or damaged
 */
function readRecord(key) {
  try {
    const record = JSON.parse(localStorage.getItem(key));
    // A failed save is the more urgent news.
    if (record?.version > STORAGE_VERSION) byId("storage-notice").textContent ||= LATER_VERSION;
    return record;
  } catch (error) {
    if (!(error instanceof SyntaxError)) showStorageNotice(NO_STORAGE);
    return null;
  }
}

/**
 * @param {string} key
 * @param {Object} record
 * @returns {boolean} whether it was written
 */
function writeRecord(key, record) {
  if (readRecord(key)?.version > STORAGE_VERSION) return false;
  try {
    localStorage.setItem(key, JSON.stringify({ ...record, version: STORAGE_VERSION }));
    return true;
  } catch (error) {
    showStorageNotice(error.name === "QuotaExceededError" ? FULL_STORAGE : NO_STORAGE);
    return false;
  }
}

/** @returns {Settings} */
function loadSettings() {
  const record = readRecord(SETTINGS_KEY);
  const known = record?.version === STORAGE_VERSION ? record : {};
  return { model: known.model ?? "", fields: { ...known.fields } };
}

/** @param {Partial<Settings>} changes */
function saveSettings(changes) {
  writeRecord(SETTINGS_KEY, { ...loadSettings(), ...changes });
}

/**
 * @param {any} message
 * @returns {boolean}
 */
function isMessage(message) {
  if (!["user", "assistant"].includes(message?.role)) return false;
  return [message.content, message.reasoning ?? ""].every((text) => typeof text === "string");
}

/**
 * @param {string} id
 * @returns {?Conversation}
 */
function loadConversation(id) {
  const record = readRecord(CONVERSATION_PREFIX + id);
  if (record?.version !== STORAGE_VERSION || !Array.isArray(record.messages)) return null;
  return record.messages.length && record.messages.every(isMessage) ? { ...record, id } : null;
}

/** @returns {Conversation[]} newest first */
function listConversations() {
  let keys = [];
  try {
    keys = Object.keys(localStorage);
  } catch {
    showStorageNotice(NO_STORAGE);
  }
  return keys
    .filter((key) => key.startsWith(CONVERSATION_PREFIX))
    .map((key) => loadConversation(key.slice(CONVERSATION_PREFIX.length)))
    .filter(Boolean)
    .sort((one, other) => other.updated - one.updated);
}

/**
 * If another tab has saved this conversation since it was loaded, it moves to a new id, and both
 * versions are kept.
 * @param {Conversation} conversation
 * @returns {boolean} whether it was saved
 */
function saveConversation(conversation) {
  const stored = readRecord(CONVERSATION_PREFIX + conversation.id);
  if (stored && stored.revision !== conversation.revision) conversation.id = randomId();
  const stamp = { revision: randomId(), updated: Date.now() };
  const record = { ...stamp, messages: conversation.messages };
  if (!writeRecord(CONVERSATION_PREFIX + conversation.id, record)) return false;
  Object.assign(conversation, stamp);
  showStorageNotice("");
  return true;
}

/** @param {string} id */
function deleteConversation(id) {
  if (loadConversation(id)) localStorage.removeItem(CONVERSATION_PREFIX + id);
}
