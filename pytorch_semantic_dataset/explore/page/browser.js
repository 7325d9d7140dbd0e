// Shows the state, and moves between the entries of the history.
//
// report.html puts the scripts into one scope, after the constant `site`, which `report.py` fills.
// state.js holds the state. code.js, paths.js and panel.js draw the page's three parts, this script
// decides what they show, and input.js turns clicks and keys into changes of the state.

const $ = (id) => document.getElementById(id);
// The path that was last asked for, and its `Listing`, which is null while it loads or if it cannot be shown.
let wantedPath = null;
let listing = null;
// The key of the current history entry, and whether its scroll offsets and its focus are back in place.
// `focus` is what the user has focused while its file was loading.
let entry = { key: null, isRestored: false, focus: null };
// Where the Files tab leads.
let lastVisit = { file: site.paths[0] ?? "", line: null, key: null };

// Goes to a position, as a new history entry that starts with this memory.
function go(position, memory) {
  writeAddress();
  remember();
  history.pushState(null, "", addressOf(position));
  memories[entryKey()] = memory;
  enter();
}

// Notes how the entry on show was left, for Back and for a reload.
function remember() {
  if (!entry.isRestored) return;
  const { scrollTop, scrollLeft } = state.file === null ? $("overview") : $("code");
  memories[entry.key] = { top: scrollTop, left: scrollLeft, cursor: state.cursor, pinned: state.isPinned ? state.details : null };
}

// Takes the position from the current history entry. An empty file means the one last visited.
function enter(settings = {}) {
  const { file, line } = positionOf(location.hash);
  entry = { key: entryKey(), isRestored: false, focus: null };
  const { cursor = null, pinned = null } = memories[entry.key] ?? {};
  update({ ...settings, file: file === "" ? lastVisit.file : file, line, cursor, details: pinned, isPinned: Boolean(pinned) });
}

// Makes the whole page agree with the state. Parts that agree already are left as they are.
function render() {
  renderFrame();
  if (state.file !== null) {
    renderPaths();
    if (wantedPath !== state.file) loadFile(state.file);
    if ($("code").inert) return;
    if (listing) renderListing();
    renderPanel();
  }
  if (!entry.isRestored) restoreEntry();
}

function renderFrame() {
  const isBrowsing = state.file !== null;
  if (isBrowsing) lastVisit = { file: state.file, line: state.line, key: entry.key };
  document.title = isBrowsing ? `${state.file} · ${site.title}` : `${site.title}: semantic dataset`;
  document.documentElement.dataset.theme = state.theme;
  $("overview").hidden = isBrowsing;
  $("browser").hidden = !isBrowsing;
  $("to-overview").ariaCurrent = isBrowsing ? null : "page";
  $("to-files").ariaCurrent = isBrowsing ? "page" : null;
  $("to-files").href = addressOf(lastVisit);
  for (const name of ["tokens", "rows"]) {
    $(name).checked = state[name] === "on";
    $("code").classList.toggle(`show-${name}`, $(name).checked);
  }
  $(state.alignment).checked = true;
  if ($("filter").value !== state.filter) $("filter").value = state.filter;
}

// Loads a file by adding its script to the page. The file before it stays in view until then, but inert.
function loadFile(path) {
  wantedPath = path;
  listing?.close();
  listing = null;
  if (!scriptNumbers.has(path)) return showProblem(...whyAbsent(path));
  $("code").inert = true;
  const name = `${scriptNumbers.get(path)}.js`;
  const check = () => {
    script.remove();
    if (path !== wantedPath || listing) return;
    showProblem(`Cannot read it from ${decodeURIComponent(site.folder)}/${name}. Keep that folder beside this page, or write the report again.`);
    render();
  };
  const script = element("script", { src: `${site.folder}/${name}`, onload: check, onerror: check });
  document.head.append(script);
}

// Returns the text and the link that say why the store lacks a file.
function whyAbsent(path) {
  const { label, reason, original } = skippedEntry(path) ?? {};
  if (!reason) return ["This store has no such file."];
  const lead = `${label === path ? "It" : `Its folder ${label}`} was skipped: ${reason}.`;
  return original ? [`${lead} It repeats `, fileLink(original, original), "."] : [lead];
}

function showProblem(...message) {
  $("path").replaceChildren(wantedPath);
  $("code").replaceChildren(element("p", { className: "problem", role: "alert" }, ...message));
  $("code").inert = false;
}

// Each file's script calls this with the file's view, which is what `psd.show` returns.
function receiveFile(view) {
  if (view.label !== wantedPath || listing) return;
  draw(indexFile(view));
  $("code").inert = false;
  render();
}

// Replaces the listing. In the span stream each name links to its definition, if the store has that.
function draw(file) {
  const isCausal = state.alignment === "causal";
  const { scrollLeft, scrollTop } = $("code");
  listing?.close();
  listing = new Listing($("code"), file, isCausal, (start) => {
    if (isCausal) return element("a", { className: "carries" });
    const info = symbolInfoAt(file, start);
    const link = element("a", { className: info.definition ? "" : "unresolved" });
    const label = definingFile(file.view, info);
    if (label) link.href = addressOf({ file: label, line: info.defined_line });
    return link;
  });
  $("code").scrollTo(scrollLeft, scrollTop);
}

// Draws the file in the chosen stream, marks the line, and names both above the code.
function renderListing() {
  if (listing.isCausal !== (state.alignment === "causal")) draw(listing.file);
  const marked = markedLine();
  const before = $("code").querySelector(".target");
  if (before !== marked) before?.classList.remove("target");
  if (marked) {
    marked.classList.add("target");
    marked.tabIndex = -1;
  }
  const { label, split, cut_short } = listing.file.view;
  const notes = [split];
  if (cut_short) notes.push("analysis cut short");
  if (state.line && !marked) notes.push(`no line ${state.line}`);
  const heading = [label, element("small", {}, ` ${notes.join(", ")}`)];
  // Drawing the same text again would lose a selection in it.
  if ($("path").textContent !== label + heading[1].textContent) $("path").replaceChildren(...heading);
}

function markedLine() {
  return listing?.lineElement(Number(state.line));
}

// Scrolls to where the entry was left, or on a first visit to its line, and puts the focus there.
function restoreEntry() {
  entry.isRestored = true;
  const { top, left = 0 } = memories[entry.key] ?? {};
  if (state.file === null) {
    $("overview").focus({ preventScroll: true });
    return $("overview").scrollTo(left, top ?? 0);
  }
  const centred = markedLine() ? (state.line - 0.5) * lineHeight() - $("code").clientHeight / 2 : 0;
  if (entry.focus) entry.focus.focus();
  else focusCode();
  $("code").scrollTo(left, top ?? centred);
}

// Puts the focus on the cursor, or else on the marked line, without scrolling.
function focusCode() {
  const start = listing?.unitStart(state.cursor) ?? null;
  ((start !== null && listing.linkAt(start)) || markedLine() || $("code")).focus({ preventScroll: true });
}

function lineHeight() {
  return parseFloat(getComputedStyle($("code")).lineHeight);
}
