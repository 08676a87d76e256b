// The list of saved conversations.
"use strict";

/**
 * @param {Conversation} conversation
 * @returns {string}
 */
function titleOf(conversation) {
  return conversation.messages[0].content.trim().slice(0, 80).replace(/\s+/g, " ");
}

/**
 * On a narrow screen, shows the list in place of the conversation.
 * @param {boolean} shown
 */
function revealChatList(shown) {
  document.body.classList.toggle("showing-chats", shown);
  byId("toggle-chats").setAttribute("aria-expanded", String(shown));
}

/**
 * @param {string} currentId
 * @param {{open: (id: string) => void, remove: (id: string) => void}} actions
 */
function showChatList(currentId, actions) {
  const list = byId("chat-list");
  const focusedId = list.contains(document.activeElement) && document.activeElement.id;
  const items = listConversations().map((conversation) => {
    const { id } = conversation;
    const title = titleOf(conversation);
    const isCurrent = String(id === currentId);
    const open = button(
      title,
      { id: `open-${id}`, class: "quiet title", dir: "auto", "aria-current": isCurrent },
      () => actions.open(id),
    );
    const remove = button(
      "\u00d7",
      { id: `delete-${id}`, class: "quiet", title: "Delete", "aria-label": `Delete ${title}` },
      () => confirm(`Delete "${title}"?`) && actions.remove(id),
    );
    return element("li", {}, open, remove);
  });
  list.replaceChildren(...items);
  if (focusedId) (byId(focusedId) ?? byId("new-chat")).focus();
}

byId("toggle-chats").addEventListener("click", () => {
  revealChatList(!document.body.classList.contains("showing-chats"));
});
