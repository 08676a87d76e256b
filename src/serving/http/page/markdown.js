// Markdown's blocks. A line is read once for each level of nesting, and nesting is bounded.
"use strict";

const MAX_BLOCK_DEPTH = 12;
const MAX_TABLE_COLUMNS = 64;
const FENCE = /^\s*(`{3,}(?!`)(?=[^`]*$)|~{3,})(.*)/;
const HEADING = /^\s*(#{1,6})[ \t]/;
const QUOTE = /^\s*> ?/;
const LIST_MARK = /^\s*(?:[-*+]|(\d{1,9})[.)])(?:[ \t]{1,4}|$)/;

/**
 * @param {string} line
 * @returns {boolean}
 */
function isRule(line) {
  return /^(-{3,}|\*{3,}|_{3,})$/.test(line.replace(/\s/g, ""));
}

/**
 * @param {string} line
 * @returns {boolean}
 */
function startsBlock(line) {
  return [FENCE, HEADING, QUOTE, LIST_MARK].some((start) => start.test(line)) || isRule(line);
}

/**
 * @param {string} line
 * @returns {number} in columns
 */
function indentOf(line) {
  return /^[ \t]*/.exec(line)[0].replaceAll("\t", "    ").length;
}

/**
 * @param {string} line
 * @param {number} columns
 * @returns {string}
 */
function dedent(line, columns) {
  let start = 0;
  while (columns > 0 && (line[start] === " " || line[start] === "\t")) {
    columns -= line[start++] === "\t" ? 4 : 1;
  }
  return line.slice(start);
}

/**
 * @param {string} line
 * @returns {string[]}
 */
function splitCells(line) {
  const cells = line.trim().split(/(?<!\\)\|/);
  if (cells[0] === "") cells.shift();
  if (cells.at(-1) === "") cells.pop();
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/**
 * @param {number} level
 * @param {Tree[]} children
 * @returns {Branch} ranked below the page's own h1
 */
function heading(level, children) {
  return branch(`h${Math.min(level + 1, 6)}`, children, { dir: "auto" });
}

class BlockParser {
  /**
   * @param {string[]} lines
   * @param {boolean} growing whether the last line is unfinished
   * @param {number} depth
   */
  constructor(lines, growing, depth) {
    this.lines = lines;
    this.growing = growing;
    this.depth = depth;
    this.next = 0;
  }

  /** @returns {string | undefined} */
  get line() {
    return this.lines[this.next];
  }

  /** @returns {boolean} whether what was just read may yet be continued */
  get atGrowingEnd() {
    return this.growing && this.next >= this.lines.length;
  }

  /** @returns {Tree[]} */
  parse() {
    const blocks = [];
    while (this.line !== undefined) {
      if (this.line.trim()) blocks.push(this.readBlock());
      else this.next++;
    }
    return blocks;
  }

  /** @returns {Branch} */
  readBlock() {
    if (FENCE.test(this.line)) return this.readCode();
    if (HEADING.test(this.line)) return this.readHeading();
    if (isRule(this.line)) {
      this.next++;
      return branch("hr");
    }
    if (this.depth < MAX_BLOCK_DEPTH) {
      if (QUOTE.test(this.line)) return this.readQuote();
      if (LIST_MARK.test(this.line)) return this.readList();
    }
    const alignments = this.tableAlignments();
    return alignments ? this.readTable(alignments) : this.readParagraph();
  }

  /**
   * @param {string[]} lines
   * @returns {Tree[]}
   */
  parseNested(lines) {
    return new BlockParser(lines, this.atGrowingEnd, this.depth + 1).parse();
  }

  /** @returns {Branch} */
  readCode() {
    const indent = indentOf(this.line);
    const [, fence, info] = FENCE.exec(this.lines[this.next++]);
    const code = [];
    while (this.line !== undefined) {
      const line = this.lines[this.next++];
      const bare = line.trim();
      if (bare.startsWith(fence) && /^(`+|~+)$/.test(bare) && indentOf(line) < indent + 4) break;
      code.push(dedent(line, indent));
    }
    const language = branch("span", [info.trim().split(/\s/, 1)[0]], { class: "hint" });
    const copy = branch("button", ["Copy"], { type: "button", class: "quiet copy-code" });
    const bar = branch("div", [language, copy], { class: "code-bar" });
    const listing = branch("pre", [branch("code", [code.join("\n")])]);
    return branch("div", [bar, listing], { class: "code" });
  }

  /** @returns {Branch} */
  readHeading() {
    const [mark, hashes] = HEADING.exec(this.line);
    const title = this.lines[this.next++].slice(mark.length).trim().replace(/ #{1,6}$/, "");
    return heading(hashes.length, parseInline(title, this.atGrowingEnd));
  }

  /** @returns {Branch} */
  readQuote() {
    const lines = [];
    while (QUOTE.test(this.line ?? "")) lines.push(this.lines[this.next++].replace(QUOTE, ""));
    return branch("blockquote", this.parseNested(lines));
  }

  /** @returns {Branch} */
  readList() {
    const start = LIST_MARK.exec(this.line)[1];
    const items = [];
    for (let mark; (mark = LIST_MARK.exec(this.line ?? "")); ) {
      if (Boolean(mark[1]) !== Boolean(start) || isRule(this.line)) break;
      items.push(this.readItem(mark[0]));
    }
    return branch(start ? "ol" : "ul", items, { dir: "auto", ...(start && { start }) });
  }

  /**
   * @param {string} mark
   * @returns {Branch}
   */
  readItem(mark) {
    const markIndent = indentOf(mark);
    const textIndent = markIndent + mark.trimStart().length;
    const lines = [this.lines[this.next++].slice(mark.length)];
    for (; this.line !== undefined; this.next++) {
      // Two columns are enough even under "1. ", because models often indent by two.
      const isInside = !this.line.trim() || indentOf(this.line) >= markIndent + 2;
      if (!isInside && (!lines.at(-1).trim() || startsBlock(this.line))) break;
      lines.push(dedent(this.line, textIndent));
    }
    return branch("li", this.parseNested(lines));
  }

  /** @returns {?string[]} a class for each column, if a table starts at this line */
  tableAlignments() {
    if (!this.line.includes("|")) return null;
    const header = splitCells(this.line);
    if (!header.length || header.length > MAX_TABLE_COLUMNS) return null;
    const following = this.lines[this.next + 1];
    if (following === undefined) {
      return this.growing && this.line.trimStart().startsWith("|") ? header.map(() => "") : null;
    }
    const dashes = splitCells(following);
    if (dashes.length !== header.length) return null;
    if (!dashes.every((cell) => /^:?-+:?$/.test(cell))) return null;
    return dashes.map((cell) => (!cell.endsWith(":") ? "" : cell[0] === ":" ? "center" : "right"));
  }

  /**
   * @param {string[]} alignments
   * @returns {Branch}
   */
  readTable(alignments) {
    const head = branch("thead", [this.readRow("th", alignments)]);
    this.next++;
    const rows = [];
    while (this.line?.includes("|") && !startsBlock(this.line)) {
      rows.push(this.readRow("td", alignments));
    }
    return branch("div", [branch("table", [head, branch("tbody", rows)])], { class: "table" });
  }

  /**
   * @param {string} tag
   * @param {string[]} alignments
   * @returns {Branch}
   */
  readRow(tag, alignments) {
    const texts = splitCells(this.lines[this.next++]);
    // Surplus cells join the last one, so that no text is lost.
    const last = alignments.length - 1;
    if (texts.length > last) texts.push(texts.splice(last).join(" | "));
    const cells = texts.map((text, column) => {
      const growing = this.atGrowingEnd && column === texts.length - 1;
      const content = parseInline(text.replace(/<br ?\/?>/g, "\n"), growing);
      return branch(tag, content, { class: alignments[column] });
    });
    return branch("tr", cells);
  }

  /** @returns {Branch} */
  readParagraph() {
    const lines = [this.lines[this.next++].trim()];
    while (this.line?.trim() && !startsBlock(this.line) && !this.tableAlignments()) {
      const line = this.lines[this.next++].trimEnd();
      if (/^={3,}$/.test(line)) return heading(1, parseInline(lines.join("\n"), false));
      lines.push(line);
    }
    return branch("p", parseInline(lines.join("\n"), this.atGrowingEnd), { dir: "auto" });
  }
}

/**
 * @param {string} text
 * @param {boolean} growing whether more text may follow
 * @returns {Tree[]}
 */
function parseMarkdown(text, growing) {
  const lines = text.split(/\r\n?|\n/);
  // An unfinished line of marks alone could become a list, a rule, a fence or a table's dashes.
  if (growing && /^[\s#>*+\-=_`~|:]{0,400}(\d{1,3}[.)]?)?$/.test(lines.at(-1))) lines.pop();
  return new BlockParser(lines, growing, 0).parse();
}

/** An element that shows a Markdown text as it grows. */
class MarkdownView {
  /** @param {string} className */
  constructor(className = "") {
    this.element = element("div", { class: `markdown ${className}` });
    this.shown = { text: "", growing: false, trees: [] };
    this.element.addEventListener("click", ({ target }) => {
      if (!target.matches(".copy-code")) return;
      copyText(target.closest(".code").querySelector("code").textContent, target);
    });
  }

  /**
   * @param {string} text
   * @param {boolean} growing
   */
  show(text, growing) {
    if (text === this.shown.text && growing === this.shown.growing) return;
    const trees = parseMarkdown(text, growing);
    patchChildren(this.element, this.shown.trees, trees);
    this.shown = { text, growing, trees };
  }
}
