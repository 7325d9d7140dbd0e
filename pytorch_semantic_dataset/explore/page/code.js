// Draws a file. Source text only ever becomes text nodes, never markup.

const LINES_IN_BLOCK = 100;
// A line that is longer than this is drawn in pieces.
const CHARACTERS_IN_PIECE = 2000;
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

// Returns a file's view with the lookups that drawing needs.
// Offsets count code points, as the store and Array.from do, and not JavaScript's UTF-16 units.
function indexFile(view) {
  const characters = Array.from(view.text);
  const lineStarts = findLineStarts(characters);
  return {
    view,
    characters,
    lineStarts,
    ...indexSymbols(view, characters.length),
    ...indexTokens(view, characters.length),
    ...indexRows(view, characters, lineStarts),
  };
}

// Returns the offset of each line, and then that of the line that would follow the last.
function findLineStarts(characters) {
  const lineStarts = [0];
  characters.forEach((character, at) => {
    if (character === "\n") lineStarts.push(at + 1);
  });
  if (lineStarts.at(-1) < characters.length) lineStarts.push(characters.length + 1);
  return lineStarts;
}

// Returns for each character its CSS class in `styles`, and its identifier's number or -1 in `symbolAt`.
function indexSymbols(view, length) {
  const styles = new Array(length).fill("");
  const symbolAt = new Int32Array(length).fill(-1);
  // Without characters of two UTF-16 units, the offsets of matches count code points.
  const oneUnitEach = view.text.replace(/[\u{10000}-\u{10ffff}]/gu, "_");
  for (const match of oneUnitEach.matchAll(SYNTAX)) {
    const style = Object.keys(match.groups).find((name) => match.groups[name]);
    styles.fill(style, match.index, match.index + match[0].length);
  }
  view.symbols.starts.forEach((start, symbol) => {
    const info = view.meanings[view.symbols.meanings[symbol]];
    const end = start + Array.from(info.name).length;
    symbolAt.fill(symbol, start, end);
    styles.fill(info.kind, start, end);
  });
  return { styles, symbolAt };
}

// Returns each character's token number or -1 in `tokenAt`, and each token's description in `causal`.
function indexTokens(view, length) {
  const tokenAt = new Int32Array(length).fill(-1);
  const causal = [];
  for (const row of view.rows) {
    row.token_starts.forEach((start, index) => {
      const token = causal.length;
      tokenAt.fill(token, start, row.token_ends[index]);
      causal.push(row.causal ? view.causal_descriptions[row.causal[index]] : null);
    });
  }
  return { tokenAt, causal };
}

// Returns the rows that begin with a line in `rowAtLine`, and those inside one in `rowAtCharacter`.
function indexRows(view, characters, lineStarts) {
  const rowAtLine = new Map();
  const rowAtCharacter = new Map();
  for (const row of view.rows) {
    const line = Number(row.chunk_info.split("_")[1]);
    const start = row.token_starts[0];
    let textStart = lineStarts[line - 1];
    while (textStart < start && /\s/.test(characters[textStart])) textStart++;
    const followsOnlyIndentation = textStart >= start;
    if (followsOnlyIndentation && !rowAtLine.has(line)) rowAtLine.set(line, row);
    else rowAtCharacter.set(start, row);
  }
  return { rowAtLine, rowAtCharacter };
}

// The code of one file, in which each "unit" is a link that can be pointed at. A unit is an
// identifier, or with `isCausal` a token that has a description.
//
// All of the text is in the page from the start, for the browser's Find. A large file would take
// seconds to draw, so each "part" of it stays plain text until it comes near the visible area.
// A part is a block of lines, or a piece of a very long line.
class Listing {
  // For each part that is still plain, the function that returns its drawn content.
  #plain = new Map();
  // The plain parts that are near the visible area.
  #near = new Set();
  #blocks = [];
  #observer;

  // `makeLink` gives the element for the unit that begins at a character.
  constructor(container, file, isCausal, makeLink) {
    Object.assign(this, { file, isCausal, makeLink, lineCount: file.lineStarts.length - 1 });
    this.#observer = new IntersectionObserver((entries) => this.#onIntersection(entries), { root: container, rootMargin: "1500px" });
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

  // Returns the element of a line, drawing it if need be.
  lineElement(line) {
    const block = this.#blocks[Math.floor((line - 1) / LINES_IN_BLOCK)];
    this.#draw(block);
    return block?.children[(line - 1) % LINES_IN_BLOCK];
  }

  // Returns the link of the unit that begins at this character, drawing it if need be.
  linkAt(start) {
    const line = this.lineElement(this.file.lineStarts.findLastIndex((at) => at <= start) + 1);
    const pieces = [...(line?.querySelectorAll("[data-from]") ?? [])];
    this.#draw(pieces.findLast((piece) => piece.dataset.from <= start));
    return line?.querySelector(`a[data-start="${Number(start)}"]`);
  }

  // Returns where the unit that holds this character begins, or null if there is no such unit.
  unitStart(at) {
    return at !== null && this.#isInUnit(at) ? this.nextUnitStart(at, -1) : null;
  }

  // Returns the nearest start of a unit from this character on, in a direction of 1 or -1. Null if there is none.
  nextUnitStart(from, direction) {
    const { length } = this.file.characters;
    for (let at = Math.min(from, length + Math.min(direction, 0)); at >= 0 && at < length; at += direction) {
      const continues = this.#isInUnit(at - 1) && this.#unitAt(at - 1) === this.#unitAt(at);
      if (this.#isInUnit(at) && !continues) return at;
    }
    return null;
  }

  drawNear() {
    for (const part of this.#near) this.#draw(part);
  }

  // Draws the parts that have come near. Drawing replaces the text, which would lose a selection or
  // the match that Find has scrolled to. So it skips a selected part, and waits while the page lacks
  // the focus, as it does while the Find bar has it.
  #onIntersection(entries) {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) this.#near.add(target);
      else this.#near.delete(target);
    }
    if (!document.hasFocus()) return;
    for (const part of this.#near) {
      if (getSelection().isCollapsed || !getSelection().containsNode(part, true)) this.#draw(part);
    }
  }

  // Fills a part with plain text, and keeps `draw` for when it comes near.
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

  // Returns the block of lines that begins with this one.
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
    // Without this, copied text would lose its empty lines.
    node.append("\n");
    return node;
  }

  // Yields the pieces of a long line. None ends inside a unit.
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

  // Returns the number of the unit that holds this character, or -1.
  #unitAt(at) {
    const { symbolAt, tokenAt, causal } = this.file;
    if (!this.isCausal) return symbolAt[at];
    return causal[tokenAt[at]] ? tokenAt[at] : -1;
  }

  // A token can hold line ends, but each line has its own link for it.
  #isInUnit(at) {
    return this.#unitAt(at) >= 0 && this.file.characters[at] !== "\n";
  }

  // Returns the nodes for a range of characters: a span for each run of one unit, token and style.
  // The spans of a unit are wrapped in its link.
  #text(start, end) {
    const { characters, styles, tokenAt, rowAtCharacter } = this.file;
    const nodes = [];
    let link = null;
    for (let at = start, stop; at < end; at = stop) {
      const unit = this.#unitAt(at);
      const token = tokenAt[at];
      const style = styles[at];
      stop = at + 1;
      while (stop < end && this.#unitAt(stop) === unit && tokenAt[stop] === token && styles[stop] === style) stop++;
      const className = `${style} ${stripeOf(token)}`;
      const spans = [element("span", { className }, characters.slice(at, stop).join(""))];
      if (rowAtCharacter.has(at)) spans.unshift(rowLabel(rowAtCharacter.get(at)));
      if (unit < 0) {
        nodes.push(...spans);
        continue;
      }
      if (at === start || unit !== this.#unitAt(at - 1)) {
        link = Object.assign(this.makeLink(at), { tabIndex: -1 });
        link.dataset.start = at;
        nodes.push(link);
      }
      link.append(...spans);
    }
    return nodes;
  }
}

// Returns the CSS class that gives neighbouring tokens different colours.
function stripeOf(token) {
  if (token < 0) return "";
  return token % 2 ? "odd" : "even";
}

// Returns the label that marks where a row begins.
// Its text comes from the style sheet, so that neither Find nor a copy takes it for source.
function rowLabel(row) {
  const label = element("span", { className: "row-label", title: `Row ${row.row_index} has ${row.token_starts.length} tokens` });
  label.dataset.label = `row ${row.row_index}`;
  return label;
}
