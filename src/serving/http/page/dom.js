// Builds and updates elements. Text only ever enters the document as text nodes.
"use strict";

/** @typedef {{tag: string, attributes: Object<string, string>, children: Tree[]}} Branch */
/** @typedef {string | Branch} Tree */

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
function byId(id) {
  return document.getElementById(id);
}

/**
 * @param {string} tag
 * @param {Object<string, string>} attributes
 * @param {...(Node | string)} children
 * @returns {HTMLElement}
 */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/**
 * @param {string} label
 * @param {Object<string, string>} attributes
 * @param {(pressed: HTMLElement) => void} action
 * @returns {HTMLElement}
 */
function button(label, attributes, action) {
  const made = element("button", { type: "button", ...attributes }, label);
  made.addEventListener("click", () => action(made));
  return made;
}

/**
 * @param {string} tag
 * @param {Tree[]} children
 * @param {Object<string, string>} attributes
 */
function branch(tag, children = [], attributes = {}) {
  return { tag, attributes, children };
}

/**
 * Turns the children of `parent` from `before` into `after`. Nodes are kept where possible, so that
 * a selection, the focus and a code block's scroll position outlive the next token.
 * @param {Node} parent
 * @param {Tree[]} before
 * @param {Tree[]} after
 */
function patchChildren(parent, before, after) {
  let node = parent.firstChild;
  after.forEach((tree, index) => {
    const old = before[index];
    const next = node?.nextSibling ?? null;
    if (typeof tree === "string" && typeof old === "string") {
      if (!tree.startsWith(old)) node.data = tree;
      else if (tree.length > old.length) node.appendData(tree.slice(old.length));
    } else if (tree.tag && tree.tag === old?.tag && sameAttributes(tree, old)) {
      patchChildren(node, old.children, tree.children);
    } else {
      const made = tree.tag ? element(tree.tag, tree.attributes) : document.createTextNode(tree);
      if (tree.tag) patchChildren(made, [], tree.children);
      if (node) node.replaceWith(made);
      else parent.appendChild(made);
    }
    node = next;
  });
  for (let count = before.length; count > after.length; count--) parent.lastChild.remove();
}

/**
 * @param {Branch} one
 * @param {Branch} other
 * @returns {boolean}
 */
function sameAttributes(one, other) {
  return JSON.stringify(one.attributes) === JSON.stringify(other.attributes);
}

/**
 * Copies the text, and says on the button how it went.
 * @param {string} text
 * @param {HTMLElement} pressed
 */
async function copyText(text, pressed) {
  let copied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Plain HTTP from another machine, such as a phone, has no clipboard API.
    const source = element("textarea", { class: "offscreen", readonly: "" }, text);
    document.body.append(source);
    source.select();
    copied = document.execCommand("copy");
    source.remove();
    pressed.focus();
  }
  pressed.firstChild.data = copied ? "Copied" : "Not copied";
  setTimeout(() => (pressed.firstChild.data = "Copy"), 1500);
}

/** @param {HTMLTextAreaElement} field */
function fitToText(field) {
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight + field.offsetHeight - field.clientHeight}px`;
}

/**
 * @param {KeyboardEvent} event
 * @returns {boolean} whether an input method is using the key
 */
function isComposing(event) {
  // Safari ends the composition before the key that ended it arrives, and marks that key as 229.
  return event.isComposing || event.keyCode === 229;
}

/**
 * @param {KeyboardEvent} event
 * @returns {boolean}
 */
function isEscape(event) {
  return event.key === "Escape" && !isComposing(event);
}

/** @returns {boolean} */
function isTouchScreen() {
  return matchMedia("(pointer: coarse)").matches;
}

/**
 * Makes a field grow with its text, and Enter submit it.
 * @param {HTMLTextAreaElement} field
 */
function actAsMessageField(field) {
  field.addEventListener("input", () => fitToText(field));
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
    // A touch keyboard has no Shift+Enter, so there Enter adds the line.
    if (isTouchScreen() && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    field.form.requestSubmit();
  });
}

/**
 * @param {HTMLFormElement} form
 * @param {() => void} action
 */
function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}
