// The choice of model, the settings dialog, and the request that they shape.
"use strict";

const RANDOM_SEED = 0xffffffff;
const modelMenu = byId("model");
const settingsForm = byId("settings-form");
const settingsFields = [...settingsForm.querySelectorAll("[name]")];
const samplerFields = settingsFields.filter((field) => field.type === "number");
/** @type {Object<string, string>} The fields that the user filled in, by name. */
let chosenSettings = loadSettings().fields;

/** Fills the model menu. Throws if the server has no model to chat with. */
async function loadModels() {
  const models = await fetchChatModels();
  // A phone has room for little more than the owner's name, so that goes unless it is needed.
  const shortNames = models.map((id) => id.split("/").at(-1));
  const names = new Set(shortNames).size === models.length ? shortNames : models;
  const options = models.map((id, index) => element("option", { value: id }, names[index]));
  modelMenu.replaceChildren(...options);
  if (!models.length) throw new Error("This server has no model that can chat.");
  const { model } = loadSettings();
  if (models.includes(model)) modelMenu.value = model;
}

/**
 * @param {Message[]} history
 * @returns {Object} a chat completion request
 */
function buildRequest(history) {
  const messages = history.map(({ role, content, reasoning }) => ({
    role,
    content,
    ...(reasoning && { reasoning_content: reasoning }),
  }));
  if (chosenSettings.system) messages.unshift({ role: "system", content: chosenSettings.system });
  const request = { model: modelMenu.value, messages };
  for (const { name } of samplerFields) {
    if (chosenSettings[name]) request[name] = Number(chosenSettings[name]);
  }
  return request;
}

/**
 * @param {string} name
 * @param {number} [value]
 * @returns {string}
 */
function describeDefault(name, value) {
  if (typeof value !== "number") return "";
  if (name === "seed" && (value < 0 || value === RANDOM_SEED)) return "random";
  // Six digits hide the error of a 32-bit float.
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(6)));
}

async function showModelDefaults() {
  const model = modelMenu.value;
  const facts = byId("model-facts");
  facts.textContent = "";
  for (const field of samplerFields) field.placeholder = "";
  if (!model) return;
  try {
    const { n_ctx: contextSize, params } = await fetchModelDefaults(model);
    if (model !== modelMenu.value) return;
    facts.textContent = `The context holds ${contextSize.toLocaleString("en")} tokens.`;
    for (const field of samplerFields) {
      field.placeholder = describeDefault(field.name, params[field.name]);
    }
  } catch (error) {
    facts.textContent = `Its defaults could not be read: ${error.message}`;
  }
}

modelMenu.addEventListener("change", () => saveSettings({ model: modelMenu.value }));
byId("open-settings").addEventListener("click", () => {
  for (const field of settingsFields) field.value = chosenSettings[field.name] ?? "";
  byId("settings-dialog").showModal();
  showModelDefaults();
});
byId("cancel-settings").addEventListener("click", () => byId("settings-dialog").close());
onSubmit(settingsForm, () => {
  const filled = settingsFields.filter((field) => field.value.trim());
  chosenSettings = Object.fromEntries(filled.map((field) => [field.name, field.value]));
  saveSettings({ fields: chosenSettings });
  byId("settings-dialog").close();
});
addEventListener("storage", ({ key }) => {
  if (key === SETTINGS_KEY) chosenSettings = loadSettings().fields;
});
