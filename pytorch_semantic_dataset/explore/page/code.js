// Draws a file. Source text only ever becomes text nodes, never markup.

const LINES_IN_BLOCK = 100;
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
  const rowAtLine = new Map();
  for (const row of view.rows) {
    const line = Number(row.chunk_info.split("_")[1]);
    if (!rowAtLine.has(line)) rowAtLine.set(line, `row ${row.row_index} · ${row.token_starts.length} tokens`);
    row.token_starts.forEach((start, index) => {
      tokenAt.fill(causal.length, start, row.token_ends[index]);
      causal.push(row.causal ? view.causal_descriptions[row.causal[index]] : null);
    });
  }
  const lineStarts = [0];
  characters.forEach((character, at) => character === "\n" && lineStarts.push(at + 1));
  lineStarts.push(characters.length + 1);
  return { view, characters, styles, symbolAt, tokenAt, causal, rowAtLine, lineStarts };
}

// `makeLink` gives the element for what can be pointed at: a symbol, or a causal token.
function drawLine(file, line, isCausal, makeLink) {
  const node = element("div", { className: "line" });
  node.dataset.line = line;
  if (file.rowAtLine.has(line)) node.dataset.row = file.rowAtLine.get(line);
  const unitAt = (at) => (!isCausal ? file.symbolAt[at] : file.causal[file.tokenAt[at]] ? file.tokenAt[at] : -1);
  const end = file.lineStarts[line] - 1;
  let parent = node;
  for (let start = file.lineStarts[line - 1], unit = -1, stop; start < end; start = stop) {
    const token = file.tokenAt[start];
    if (unitAt(start) !== unit) {
      unit = unitAt(start);
      parent = unit < 0 ? node : node.appendChild(makeLink(unit));
    }
    stop = start + 1;
    while (stop < end && unitAt(stop) === unit && file.tokenAt[stop] === token && file.styles[stop] === file.styles[start]) stop++;
    const className = `${file.styles[start]} ${token < 0 ? "" : token % 2 ? "odd" : "even"}`;
    parent.append(element("span", { className }, file.characters.slice(start, stop).join("")));
  }
  return node;
}

// Blocks of lines are drawn as they come near, so a file of a megabyte opens at once.
function drawFile(container, file, isCausal, makeLink) {
  const lineCount = file.lineStarts.length - 1;
  const blocks = [];
  const fill = (block) => {
    const first = blocks.indexOf(block) * LINES_IN_BLOCK + 1;
    for (let line = first + block.childElementCount; line <= Math.min(first + LINES_IN_BLOCK - 1, lineCount); line++) {
      block.append(drawLine(file, line, isCausal, makeLink));
    }
  };
  const observer = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && fill(entry.target)),
    { root: container, rootMargin: "1500px" },
  );
  for (let drawn = 0; drawn < lineCount; drawn += LINES_IN_BLOCK) {
    blocks.push(element("div"));
    blocks.at(-1).style.height = `calc(${Math.min(LINES_IN_BLOCK, lineCount - drawn)} * var(--line))`;
    observer.observe(blocks.at(-1));
  }
  container.replaceChildren(...blocks);
  return function lineElement(line) {
    const block = blocks[Math.floor((line - 1) / LINES_IN_BLOCK)];
    if (block) fill(block);
    return block?.children[(line - 1) % LINES_IN_BLOCK];
  };
}
