// Markdown within a block: emphasis, code spans and links, in one pass.
"use strict";

// Bounds both the depth of the tree and the search for a matching mark.
const MAX_OPEN_MARKS = 24;
const INLINE_MARK = /\\[!-/:-@[-`{-~\n]|`+|\*+|_+|~+|!?\[|\]|<(?=https?:|mailto:)|\bhttps?:\/\//g;
const LINK_TARGET = /\( ?<?((?:[^\s()<>]|\([^\s()]{0,200}\)){0,2000})>?(?: "[^"]{0,300}")? ?\)/y;
const UNFINISHED_LINK_TARGET = /\([^\s()]{0,2000}$/y;
const BRACKETED_URL = /<([^\s<>]{1,2000})>/y;
const BARE_URL = /[^\s<>[\]`*"\u3000-\u303f\uff00-\uff1f]{1,2000}/y;

/**
 * @param {RegExp} sticky
 * @param {string} text
 * @param {number} position
 * @returns {?RegExpExecArray}
 */
function matchAt(sticky, text, position) {
  sticky.lastIndex = position;
  return sticky.exec(text);
}

/**
 * @param {string} target
 * @param {Tree[]} label
 * @returns {Branch} a link if the target is safe
 */
function linkTo(target, label) {
  if (!/^(https?:\/\/|mailto:)./i.test(target)) return branch("span", label);
  const attributes = { href: target, title: target, target: "_blank", rel: "noopener noreferrer" };
  return branch("a", label.map(withoutLinks), attributes);
}

/**
 * @param {Tree} tree
 * @returns {Tree}
 */
function withoutLinks(tree) {
  if (typeof tree === "string") return tree;
  return branch(tree.tag === "a" ? "span" : tree.tag, tree.children.map(withoutLinks));
}

/**
 * @param {string} url
 * @returns {string} the URL less the punctuation of the sentence around it
 */
function trimBareUrl(url) {
  let unopened = url.split(")").length - url.split("(").length;
  let end = url.length;
  while (".,;:!?'_~".includes(url[end - 1]) || (url[end - 1] === ")" && unopened-- > 0)) end--;
  return url.slice(0, end);
}

class InlineParser {
  /**
   * @param {string} text
   * @param {boolean} growing whether more text may follow
   */
  constructor(text, growing) {
    this.text = text;
    this.growing = growing;
    this.position = 0;
    /** @type {Tree[]} An open mark stands here as text until something closes it. */
    this.trees = [];
    /** @type {{symbol: string, index: number, afterLetter?: boolean}[]} */
    this.openMarks = [];
    /** @type {Map<number, number[]>} Starts of backtick runs by length, last first. */
    this.backticks = new Map();
    for (const run of [...text.matchAll(/`+/g)].reverse()) {
      if (!this.backticks.has(run[0].length)) this.backticks.set(run[0].length, []);
      this.backticks.get(run[0].length).push(run.index);
    }
  }

  /** @returns {Tree[]} */
  parse() {
    for (let found; (found = matchAt(INLINE_MARK, this.text, this.position)); ) {
      const [mark] = found;
      this.trees.push(this.text.slice(this.position, found.index));
      this.position = found.index + mark.length;
      if (mark[0] === "\\") this.trees.push(mark[1]);
      else if (mark[0] === "`") this.readCode(mark);
      else if (mark.endsWith("[")) this.open(mark, { symbol: "[" });
      else if (mark === "]") this.readLinkEnd();
      else if (mark === "<") this.readBracketedUrl(found.index);
      else if (mark[0] === "h") this.readBareUrl(found.index);
      else this.readEmphasis(mark, found.index);
    }
    this.trees.push(this.text.slice(this.position));
    if (this.growing) this.closeUnfinishedEmphasis();
    return joinTexts(this.trees);
  }

  /**
   * @param {string} mark
   * @param {{symbol: string, afterLetter?: boolean}} kind
   */
  open(mark, kind) {
    const index = this.trees.push(mark) - 1;
    if (this.openMarks.length < MAX_OPEN_MARKS) this.openMarks.push({ ...kind, index });
  }

  /**
   * @param {string} symbol
   * @returns {number} its place among the open marks, or -1
   */
  findOpen(symbol) {
    return this.openMarks.findLastIndex((open) => open.symbol === symbol);
  }

  /** @param {string} mark */
  readCode(mark) {
    const starts = this.backticks.get(mark.length) ?? [];
    while (starts.at(-1) < this.position) starts.pop();
    if (!starts.length && !this.growing) {
      this.trees.push(mark);
      return;
    }
    const end = starts.at(-1) ?? this.text.length;
    let code = this.text.slice(this.position, end);
    if (code.startsWith(" ") && code.endsWith(" ") && code.trim()) code = code.slice(1, -1);
    if (code) this.trees.push(branch("code", [code]));
    this.position = Math.min(end + mark.length, this.text.length);
  }

  readLinkEnd() {
    const place = this.findOpen("[");
    const [open] = place < 0 ? [] : this.openMarks.splice(place, 1);
    const target =
      open &&
      (matchAt(LINK_TARGET, this.text, this.position) ??
        (this.growing && matchAt(UNFINISHED_LINK_TARGET, this.text, this.position)));
    if (!target) {
      this.trees.push("]");
      return;
    }
    this.openMarks.length = place;
    const label = joinTexts(this.trees.splice(open.index).slice(1));
    const url = target[1] ?? "";
    this.trees.push(linkTo(url, label.length ? label : [url]));
    this.position += target[0].length;
  }

  /** @param {number} start */
  readBracketedUrl(start) {
    const found = matchAt(BRACKETED_URL, this.text, start);
    this.trees.push(found ? linkTo(found[1], [found[1]]) : "<");
    if (found) this.position = start + found[0].length;
  }

  /** @param {number} start */
  readBareUrl(start) {
    const url = trimBareUrl(matchAt(BARE_URL, this.text, start)[0]);
    this.trees.push(linkTo(url, [url]));
    this.position = start + url.length;
  }

  /**
   * @param {string} mark a run of one of `*`, `_` and `~`
   * @param {number} start
   */
  readEmphasis(mark, start) {
    const symbol = mark[0];
    const before = this.text[start - 1] ?? " ";
    const after = this.text[this.position] ?? " ";
    // A run at the growing end may get longer, so its meaning is not known yet.
    if (this.growing && this.position === this.text.length) return;
    // Asterisks between letters or digits are far more often products and powers than emphasis.
    const inWord = /[A-Za-z0-9]/.test(before) && /[A-Za-z0-9]/.test(after);
    if (mark.length > 3 || inWord || (symbol === "~" && mark.length !== 2)) {
      this.trees.push(mark);
      return;
    }
    const isLetter = (character) => /[\p{L}\p{N}]/u.test(character);
    const opens = /\S/.test(after) && !(symbol === "_" && isLetter(before));
    const startsWord = /[([{"']/.test(before) && isLetter(after);
    const closes = /\S/.test(before) && !startsWord && !(symbol === "_" && isLetter(after));
    let left = mark.length;
    while (closes && left && this.findOpen(symbol) >= 0) {
      left -= this.closeEmphasis(this.findOpen(symbol), left);
    }
    if (!left) return;
    if (opens) this.open(symbol.repeat(left), { symbol, afterLetter: isLetter(before) });
    else this.trees.push(symbol.repeat(left));
  }

  /**
   * @param {number} place
   * @param {number} available
   * @returns {number} how many symbols it used
   */
  closeEmphasis(place, available) {
    const { symbol, index } = this.openMarks[place];
    const used = Math.min(2, available, this.trees[index].length);
    const tag = symbol === "~" ? "del" : used === 2 ? "strong" : "em";
    const inner = joinTexts(this.trees.splice(index + 1));
    this.trees[index] = this.trees[index].slice(used);
    this.openMarks.length = this.trees[index] ? place + 1 : place;
    this.trees.push(branch(tag, inner));
    return used;
  }

  closeUnfinishedEmphasis() {
    while (this.openMarks.length) {
      const { symbol, afterLetter } = this.openMarks.at(-1);
      if (symbol === "[" || afterLetter) this.openMarks.pop();
      else this.closeEmphasis(this.openMarks.length - 1, 2);
    }
  }
}

/**
 * @param {Tree[]} trees
 * @returns {Tree[]} with neighbouring texts as one, and none empty
 */
function joinTexts(trees) {
  const joined = [];
  for (const tree of trees) {
    const continuesText = typeof tree === "string" && typeof joined.at(-1) === "string";
    if (continuesText) joined.push(joined.pop() + tree);
    else if (tree) joined.push(tree);
  }
  return joined;
}

/**
 * @param {string} text
 * @param {boolean} growing
 * @returns {Tree[]}
 */
function parseInline(text, growing) {
  return new InlineParser(text, growing).parse();
}
