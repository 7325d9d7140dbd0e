// Draws a file. Source text only ever becomes text nodes, never markup.

const LINES_IN_BLOCK = 100;
const CHARACTERS_IN_PIECE = 2000; // of a long line
const CHARACTERS_DRAWN_AT_ONCE = 60_000;
const SYNTAX = new RegExp([
  /(?<comment>#.*)/,
  /(?<string>\b[rRbBfFuU]{1,2}(?=['"])|'''(?:\\[^]|[^\\])*?'''|"""(?:\\[^]|[^\\])*?"""|'(?:\\[^]|[^'\\\n])*'|"(?:\\[^]|[^"\\\n])*")/,
  /(?<keyword>\b(?:False|None|True|and|as|assert|async|await|break|class|continue|def|del|elif|else|except|finally|for|from|global|if|import|in|is|lambda|nonlocal|not|or|pass|raise|return|try|while|with|yield)\b)/,
  /(?<digits>\b\d[\w.]*)/,
].map((part) => part.source).join("|"), "g");

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Says for each character what it belongs to. The store counts code points, as Array.from does.
function indexFile(view) {
  const characters = Array.from(view.text);
  const styles = new Array(characters.length).fill("");
  const symbolAt = new Int32Array(characters.length).fill(-1);
  const tokenAt = new Int32Array(characters.length).fill(-1);
  const oneUnitEach = view.text.replace(/[\u{10000}-\u{10ffff}]/gu, "_");
  for (const match of oneUnitEach.matchAll(SYNTAX)) {
    const style = Object.keys(match.groups).find((name) => match.groups[name]);
    styles.fill(style, match.index, match.index + match[0].length);
  }
  view.symbols.starts.forEach((start, symbol) => {
    const meaning = view.meanings[view.symbols.meanings[symbol]];
    const end = start + Array.from(meaning.name).length;
    symbolAt.fill(symbol, start, end);
    styles.fill(meaning.kind, start, end);
  });
  const causal = [];
  for (const row of view.rows) {
    row.token_starts.forEach((start, index) => {
      tokenAt.fill(causal.length, start, row.token_ends[index]);
      causal.push(row.causal ? view.causal_descriptions[row.causal[index]] : null);
    });
  }
  const lineStarts = [0];
  characters.forEach((character, at) => character === "\n" && lineStarts.push(at + 1));
  if (lineStarts.at(-1) < characters.length) lineStarts.push(characters.length + 1);

  // A row begins either with a line or, by its character, inside one.
  const rowAtLine = new Map();
  const rowAtCharacter = new Map();
  for (const row of view.rows) {
    const line = Number(row.chunk_info.split("_")[1]);
    const start = row.token_starts[0];
    let textStart = lineStarts[line - 1];
    while (textStart < start && /\s/.test(characters[textStart])) textStart++;
    if (textStart >= start && !rowAtLine.has(line)) rowAtLine.set(line, row);
    else rowAtCharacter.set(start, row);
  }
  return { view, characters, styles, symbolAt, tokenAt, causal, lineStarts, rowAtLine, rowAtCharacter };
}

// What can be pointed at is a unit: a symbol, or with `isCausal` a token that has a description.
// All of the text is in the page from the start, for the browser's Find. A large file would take
// seconds to draw, so its parts stay plain text until they come near.
class Listing {
  #plain = new Map(); // the function that draws each part that is still plain
  #near = new Set();
  #blocks = [];
  #observer;

  // `makeLink` gives the element for the unit that begins at a character.
  constructor(container, file, isCausal, makeLink) {
    Object.assign(this, { file, isCausal, makeLink, lineCount: file.lineStarts.length - 1 });
    this.#observer = new IntersectionObserver((entries) => this.#notice(entries), { root: container, rootMargin: "1500px" });
    for (let first = 1; first <= this.lineCount; first += LINES_IN_BLOCK) this.#blocks.push(this.#block(first));
    const isSmall = file.characters.length <= CHARACTERS_DRAWN_AT_ONCE;
    if (isSmall) for (const part of this.#plain.keys()) this.#draw(part);
    const listing = element("div", { className: isSmall ? "listing" : "listing large" }, ...this.#blocks);
    listing.style.setProperty("--line-digits", String(this.lineCount).length);
    listing.style.setProperty("--row-digits", String(file.view.rows.length).length);
    container.replaceChildren(listing);
  }

  close() {
    this.#observer.disconnect();
  }

  lineElement(line) {
    const block = this.#blocks[Math.floor((line - 1) / LINES_IN_BLOCK)];
    this.#draw(block);
    return block?.children[(line - 1) % LINES_IN_BLOCK];
  }

  linkAt(start) {
    const line = this.lineElement(this.file.lineStarts.findLastIndex((at) => at <= start) + 1);
    this.#draw([...(line?.querySelectorAll("[data-from]") ?? [])].findLast((piece) => piece.dataset.from <= start));
    return line?.querySelector(`a[data-start="${Number(start)}"]`);
  }

  drawNear() {
    for (const part of this.#near) this.#draw(part);
  }

  // Drawing replaces the text, which would lose a selection or the match that Find has scrolled to.
  // The page lacks the focus while the Find bar has it.
  #notice(entries) {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) this.#near.add(target);
      else this.#near.delete(target);
    }
    if (!document.hasFocus()) return;
    for (const part of this.#near) {
      if (getSelection().isCollapsed || !getSelection().containsNode(part, true)) this.#draw(part);
    }
  }

  #defer(part, start, end, draw) {
    part.classList.add("plain");
    part.append(this.file.characters.slice(start, end).join(""));
    this.#plain.set(part, draw);
    this.#observer.observe(part);
    return part;
  }

  #draw(part) {
    this.#near.delete(part);
    if (!this.#plain.has(part)) return;
    part.replaceChildren(...this.#plain.get(part)());
    part.classList.remove("plain");
    this.#plain.delete(part);
    this.#observer.unobserve(part);
  }

  #block(first) {
    const count = Math.min(LINES_IN_BLOCK, this.lineCount - first + 1);
    const lines = Array.from({ length: count }, (_, index) => first + index);
    const block = element("div", { className: "block" });
    block.dataset.numbers = lines.join("\n");
    block.style.height = `calc(${count} * var(--line))`;
    const { lineStarts } = this.file;
    return this.#defer(block, lineStarts[first - 1], lineStarts[first + count - 1], () => lines.map((line) => this.#line(line)));
  }

  #line(line) {
    const { lineStarts, rowAtLine, rowAtCharacter } = this.file;
    const gutter = element("span", { className: "gutter", title: `Mark line ${line} in the address` });
    const node = element("div", { className: "line" }, gutter);
    gutter.dataset.number = node.dataset.line = line;
    if (rowAtLine.has(line)) {
      node.dataset.row = rowAtLine.get(line).row_index;
      gutter.append(rowLabel(rowAtLine.get(line)));
    }
    const end = lineStarts[line] - 1;
    if (end - lineStarts[line - 1] <= CHARACTERS_IN_PIECE) node.append(...this.#text(lineStarts[line - 1], end));
    else for (const piece of this.#pieces(lineStarts[line - 1], end)) node.append(piece);
    if (rowAtCharacter.has(end)) node.append(rowLabel(rowAtCharacter.get(end)));
    node.append("\n"); // so that a copy keeps its empty lines
    return node;
  }

  *#pieces(start, end) {
    while (start < end) {
      const from = start;
      let to = Math.min(from + CHARACTERS_IN_PIECE, end);
      while (to < end && this.#unitAt(to) >= 0 && this.#unitAt(to) === this.#unitAt(to - 1)) to++;
      const piece = element("span");
      piece.dataset.from = from;
      yield this.#defer(piece, from, to, () => this.#text(from, to));
      start = to;
    }
  }

  #unitAt(at) {
    const { symbolAt, tokenAt, causal } = this.file;
    if (!this.isCausal) return symbolAt[at];
    return causal[tokenAt[at]] ? tokenAt[at] : -1;
  }

  #text(start, end) {
    const { characters, styles, tokenAt, rowAtCharacter } = this.file;
    const nodes = [];
    let link = null;
    for (let at = start, stop; at < end; at = stop) {
      const [unit, token, style] = [this.#unitAt(at), tokenAt[at], styles[at]];
      stop = at + 1;
      while (stop < end && this.#unitAt(stop) === unit && tokenAt[stop] === token && styles[stop] === style) stop++;
      const className = `${style} ${token < 0 ? "" : token % 2 ? "odd" : "even"}`;
      const parts = [element("span", { className }, characters.slice(at, stop).join(""))];
      if (rowAtCharacter.has(at)) parts.unshift(rowLabel(rowAtCharacter.get(at)));
      if (unit < 0) {
        nodes.push(...parts);
        continue;
      }
      if (at === start || unit !== this.#unitAt(at - 1)) {
        link = Object.assign(this.makeLink(at), { tabIndex: 0 });
        link.dataset.start = at;
        nodes.push(link);
      }
      link.append(...parts);
    }
    return nodes;
  }
}

// Its text comes from the style sheet, so that neither Find nor a copy takes it for source.
function rowLabel(row) {
  const label = element("span", { className: "row-label", title: `Row ${row.row_index} has ${row.token_starts.length} tokens` });
  label.dataset.label = `row ${row.row_index}`;
  return label;
}
