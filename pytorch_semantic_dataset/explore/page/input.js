// Turns clicks and keys into changes of the state, and starts the page.

// Whether the browser is moving the focus for a press of Tab.
let isTabbing = false;
// Whether the last single click led to another position, which a double click's second must not act on.
let hasClickLeft = false;

// Returns the first and the last line that are wholly in view.
function linesInView() {
  const { scrollTop, clientHeight } = $("code");
  const lines = [Math.ceil((scrollTop - 1) / lineHeight()) + 1, Math.floor((scrollTop + clientHeight + 1) / lineHeight())];
  return lines.map(nearestLine);
}

function nearestLine(line) {
  return Math.max(1, Math.min(line, listing.lineCount));
}

// Returns the marked line if it can be seen, since keys go on from there. Otherwise they start in what is shown.
function markedLineInView() {
  const [first, last] = linesInView();
  return markedLine() && first - 1 <= state.line && state.line <= last + 1 ? Number(state.line) : null;
}

// Marks a line, focuses it, and scrolls as little as will show it.
function markLine(line) {
  update({ line: String(line), cursor: null });
  focusCode();
  const bottom = line * lineHeight();
  $("code").scrollTop = Math.min(Math.max($("code").scrollTop, bottom - $("code").clientHeight), bottom - lineHeight());
}

// Moves the mark for an arrow or a paging key. Returns whether the key was one of those.
function moveMark(key) {
  const [first, last] = linesInView();
  const page = Math.max(last - first, 1);
  const distance = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[key];
  if (!distance) return false;
  const marked = markedLineInView();
  if (key.startsWith("Page")) $("code").scrollTop += distance * lineHeight();
  if (marked === null && key.startsWith("Arrow")) markLine(distance > 0 ? first : last);
  else markLine(nearestLine((marked ?? first) + distance));
  return true;
}

// Focuses the next name or token, or with a `direction` of -1 the one before. Returns whether there was one.
// The browser's own Tab knows neither what is in view nor the parts of a large file that are still plain.
function stepCursor(direction, { isEntering = false } = {}) {
  const { lineStarts } = listing.file;
  const [first, last] = linesInView();
  const marked = markedLineInView();
  let from = direction > 0 ? lineStarts[(marked ?? first) - 1] : lineStarts[marked ?? last] - 1;
  if (marked !== null && state.cursor !== null) from = isEntering ? (listing.unitStart(state.cursor) ?? state.cursor) : state.cursor + direction;
  const start = listing.nextUnitStart(from, direction);
  if (start === null) return false;
  update({ isPinned: state.isPinned && isEntering });
  listing.linkAt(start).focus();
  return true;
}

// Pins the details of a name or a token, and goes to its definition if that is on another line.
function choose(link) {
  link.focus({ preventScroll: true });
  const details = detailsAt(Number(link.dataset.start));
  const definition = positionOf(link.hash);
  const isDefinedElsewhere = definition.file !== null && (definition.file !== state.file || definition.line !== state.line);
  update({ details, isPinned: !isDefinedElsewhere });
  if (isDefinedElsewhere) go(definition, { pinned: details });
}

// Lets the panel follow the pointer again. It shows the same details until then.
function unpin() {
  // The button is about to be hidden, and the focus would be lost with it.
  if (document.activeElement === $("unpin")) focusCode();
  update({ isPinned: false });
}

// Acts on a key that was pressed without Ctrl, Alt or Meta. Returns whether it had a meaning here.
function pressKey({ key, target, shiftKey, repeat }) {
  const isInCode = $("code").contains(target);
  const isUnit = target.matches("[data-start]");
  if (key === "Escape") return pressEscape(target, isInCode);
  if (target === $("filter") || $("paths").contains(target)) {
    if (moveInPaths(key, target)) return true;
    if (target === $("filter")) return false;
  }
  if (key === "Enter" && !shiftKey && (isUnit || repeat)) {
    if (!repeat) choose(target);
  } else if (key === "/") {
    if (state.file === null) $("to-files").click();
    $("filter").select();
    $("filter").focus();
  } else if (key === "p" && state.file !== null) $("details").focus();
  else if (!isInCode || !listing) return false;
  else if (key !== "Tab") return !shiftKey && moveMark(key);
  else if (!stepCursor(shiftKey ? -1 : 1)) {
    // From here the browser's own Tab leaves the code, in either direction.
    $("code").focus({ preventScroll: true });
    return false;
  }
  return true;
}

// Esc frees the panel. If that is free, it leads from the code to the switches, and from anywhere else to the code.
function pressEscape(target, isInCode) {
  // In a filter that has text, the browser clears that first.
  if (state.file === null || (target === $("filter") && state.filter)) return false;
  if (state.isPinned) unpin();
  else if (isInCode) $("tokens").focus();
  else focusCode();
  return true;
}

// Moves between the filter and the listed files. Returns whether the key does that.
function moveInPaths(key, target) {
  const stops = [$("filter"), ...$("paths").querySelectorAll("a")];
  const isEnteringFilter = key === "Enter" && target === $("filter");
  const distance = isEnteringFilter ? 1 : { ArrowDown: 1, ArrowUp: -1 }[key];
  if (isEnteringFilter && stops.length === 2) stops[1].click();
  else if (distance) stops[stops.indexOf(target) + distance]?.focus();
  return Boolean(distance);
}

// Gives a link the current settings, just before it may be copied or opened in a new tab.
function renewLink({ target }) {
  const link = target.closest("a[href]");
  if (link) link.href = addressOf(positionOf(link.hash));
}

for (const type of ["pointerover", "pointerdown", "focusin", "keydown"]) addEventListener(type, renewLink);

addEventListener("focusin", ({ target }) => {
  if (!entry.isRestored) entry.focus = target;
});

addEventListener("keydown", (event) => {
  isKeyHeld = event.repeat;
  isTabbing = event.key === "Tab";
  listing?.drawNear();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (pressKey(event)) event.preventDefault();
});
for (const type of ["keyup", "pointerdown", "blur"]) {
  addEventListener(type, () => {
    isKeyHeld = isTabbing = false;
    writeAddress();
  });
}

addEventListener("mousedown", (event) => {
  if (event.detail > 1 && hasClickLeft) event.preventDefault();
});
addEventListener("click", (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const { target } = event;
  const link = target.closest("a");
  const gutter = target.closest(".gutter");
  const { key } = entry;
  if (link || (event.detail > 1 && hasClickLeft)) event.preventDefault();
  if (event.detail > 1) return;
  if (link?.dataset.start) choose(link);
  else if (link?.ariaCurrent) focusCode();
  else if (link?.id === "to-files") go(lastVisit, memories[lastVisit.key]);
  else if (link) go(positionOf(link.hash));
  else if (gutter) markLine(Number(gutter.dataset.number));
  else if (target === $("theme")) update({ theme: isDark() ? "light" : "dark" });
  else if (target === $("unpin") || $("code").contains(target)) unpin();
  hasClickLeft = entry.key !== key;
});

function isDark() {
  return state.theme === "auto" ? matchMedia("(prefers-color-scheme: dark)").matches : state.theme === "dark";
}

for (const name of ["tokens", "rows"]) $(name).onchange = () => update({ [name]: $(name).checked ? "on" : "off" });
for (const alignment of ["span", "causal"]) $(alignment).onchange = () => update({ alignment });
$("filter").oninput = () => update({ filter: $("filter").value });

// Unlike `pointerover`, this does not fire when the text moves under a pointer at rest.
$("code").onpointermove = ({ target, buttons }) => {
  if (!buttons) listing?.drawNear();
  const link = target.closest("[data-start]");
  if (!link?.isConnected) return;
  const details = detailsAt(Number(link.dataset.start));
  link.title = state.isPinned ? details.embedded : "";
  if (!state.isPinned && details.key !== state.details?.key) update({ details });
};
$("code").onwheel = () => listing?.drawNear();
$("code").addEventListener("focusin", ({ target, relatedTarget }) => {
  if (target.matches("[data-start]")) {
    // The focus also comes back with the window, which must not end a pin.
    const details = state.isPinned ? state.details : null;
    update({ line: target.closest(".line").dataset.line, cursor: Number(target.dataset.start), details });
  } else if (target === $("code") && isTabbing && listing && !$("code").contains(relatedTarget)) {
    stepCursor(1, { isEntering: true });
  }
});

// Back and Forward change the position but keep the settings. An address that is typed in brings its own.
addEventListener("popstate", () => {
  remember();
  enter(history.state ? {} : settingsOf(location.hash));
});
addEventListener("pagehide", () => {
  remember();
  storeMemories();
});
history.scrollRestoration = "manual";
enter();
