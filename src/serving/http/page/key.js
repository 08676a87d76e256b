// The API key: asks for it, and keeps it for the life of the tab.
"use strict";

const API_KEY_ITEM = "puna.key";
let apiKey = "";
try {
  apiKey = sessionStorage.getItem(API_KEY_ITEM) ?? "";
} catch {
  // Without storage, the key is asked for again after a reload.
}

/** @returns {Promise<boolean>} whether the user gave a key */
function askForKey() {
  const dialog = byId("key-dialog");
  if (!dialog.open) {
    byId("key-refused").textContent = apiKey ? "The server refused that key." : "";
    byId("key").value = "";
    dialog.returnValue = "";
    dialog.showModal();
  }
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "given"), { once: true });
  });
}

onSubmit(byId("key-form"), () => {
  apiKey = byId("key").value.trim();
  try {
    sessionStorage.setItem(API_KEY_ITEM, apiKey);
  } catch {
    // The key still serves until a reload.
  }
  byId("key-dialog").close("given");
});
byId("cancel-key").addEventListener("click", () => byId("key-dialog").close());
