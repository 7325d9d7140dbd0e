// Shows what the address names, and turns clicks and keys into addresses.

const $ = (id) => document.getElementById(id);
const numberOf = new Map(site.paths.map((path, number) => [path, number]));
let listing = null; // of the file on show
let shownKey = null; // the history entry on show; null while its file loads
let lastVisit = { place: { file: site.paths[0] ?? "" }, key: null }; // where the Files tab leads

function go(place, position) {
  leave();
  history.pushState(null, "", addressOf(place));
  positions[entryKey()] = position;
  route();
}

// Notes the position on show, for Back and for a reload.
function leave() {
  if (!shownKey) return;
  const scroller = $("browser").hidden ? $("overview") : $("code");
  const focus = document.activeElement.dataset.start;
  positions[shownKey] = { top: scroller.scrollTop, left: scroller.scrollLeft, focus, pinned };
  shownKey = null;
}

function route() {
  const place = placeOf(location.hash);
  if (place.file === "") place.file = lastVisit.place.file;
  const key = entryKey();
  replacePlace(place);
  const isBrowsing = place.file !== null;
  $("overview").hidden = isBrowsing;
  $("browser").hidden = !isBrowsing;
  $("to-overview").ariaCurrent = isBrowsing ? null : "page";
  $("to-files").ariaCurrent = isBrowsing ? "page" : null;
  document.title = isBrowsing ? `${place.file} · ${site.title}` : `${site.title}: semantic dataset`;
  if (isBrowsing) lastVisit = { place, key };
  $("to-files").href = addressOf(lastVisit.place);
  if (isBrowsing) {
    markCurrentPath()?.scrollIntoView({ block: "nearest" });
    openFile(place.file);
  } else {
    $("overview").scrollTop = positions[key]?.top ?? 0;
    shownKey = key;
  }
}

function openFile(path) {
  if (path === listing?.file.view.label) return arrive();
  if (!numberOf.has(path)) return fail(path, "This store has no such file. The overview names those that were skipped.");
  const name = `${numberOf.get(path)}.js`;
  const check = () => {
    script.remove();
    if (path !== placeOf(location.hash).file || path === listing?.file.view.label) return;
    fail(path, `Cannot read it from ${decodeURIComponent(site.folder)}/${name}. Keep that folder beside this page, or write the report again.`);
  };
  const script = element("script", { src: `${site.folder}/${name}`, onload: check, onerror: check });
  document.head.append(script);
}

function fail(path, message) {
  listing?.close();
  listing = null;
  $("path").replaceChildren(path);
  $("code").replaceChildren(element("p", { className: "problem", role: "alert" }, message));
  showDetails(null);
}

// Each file's script calls this.
function receiveFile(view) {
  if (view.label !== placeOf(location.hash).file) return;
  leave();
  draw(indexFile(view));
  arrive();
}

function draw(file) {
  const isCausal = $("causal").checked;
  listing?.close();
  listing = new Listing($("code"), file, isCausal, (start) => {
    if (isCausal) return element("a", { className: "carries" });
    const meaning = meaningAt(file, start);
    const link = element("a", { className: meaning.definition ? "" : "unresolved" });
    const home = homeOf(file.view, meaning);
    if (home) link.href = addressOf({ file: home, line: meaning.defined_line });
    return link;
  });
}

// Goes to where the entry was left, or on a first visit to the line that its address names.
function arrive() {
  shownKey = entryKey();
  const position = positions[shownKey] ?? {};
  const target = markLine();
  const link = position.focus && listing.linkAt(Number(position.focus));
  showDetails(null);
  (link || target || $("code")).focus({ preventScroll: true });
  if (link) showDetails(detailsOf(link));
  if (position.pinned) showDetails(position.pinned, { pin: true });
  const centred = target ? (target.dataset.line - 0.5) * target.offsetHeight - $("code").clientHeight / 2 : 0;
  $("code").scrollTo(position.left ?? 0, position.top ?? centred);
}

// Marks the line that the address names, and returns its element.
function markLine() {
  const { line } = placeOf(location.hash);
  $("code").querySelector(".target")?.classList.remove("target");
  const target = listing.lineElement(Number(line));
  if (target) {
    target.classList.add("target");
    target.tabIndex = -1; // so that Tab goes on from this line
  }
  const { label, split, cut_short } = listing.file.view;
  const notes = [split, cut_short && "analysis cut short", line && !target && `no line ${line}`];
  $("path").replaceChildren(label, element("small", {}, ` ${notes.filter(Boolean).join(", ")}`));
  return target;
}

function chooseLine(line) {
  lastVisit.place = { file: listing.file.view.label, line };
  replacePlace(lastVisit.place);
  markLine();
}

function detailsOf(link) {
  const start = Number(link.dataset.start);
  return listing.isCausal ? tokenDetails(listing.file, start, link.textContent) : symbolDetails(listing.file, start);
}

// Pins the details of a name or a token, and goes to its definition if that is on another line.
function choose(link) {
  const details = detailsOf(link);
  const home = placeOf(link.hash);
  const { line } = link.closest(".line").dataset;
  link.focus({ preventScroll: true });
  if (home.file === null || (home.file === listing.file.view.label && home.line === line)) {
    chooseLine(line);
    showDetails(details, { pin: true });
  } else {
    unpin();
    go(home, { pinned: details });
  }
}

function listPaths() {
  const words = settings.filter.normalize().toLowerCase().split(/\s+/);
  const matching = site.paths.filter((path) => words.every((word) => path.normalize().toLowerCase().includes(word)));
  const list = document.createDocumentFragment();
  for (const [folder, paths] of Map.groupBy(matching, (path) => path.slice(0, path.lastIndexOf("/") + 1))) {
    list.append(element("b", { title: folder }, folder || "./"));
    for (const file of paths) list.append(element("a", { href: addressOf({ file }), title: file }, file.slice(folder.length)));
  }
  if (!matching.length) list.append(element("p", { className: "muted" }, "No file matches."));
  $("paths").replaceChildren(list);
  markCurrentPath();
}

function markCurrentPath() {
  const { file } = placeOf(location.hash);
  const links = [...$("paths").querySelectorAll("a")];
  for (const link of links) link.ariaCurrent = link.title === file ? "page" : null;
  return links.find((link) => link.ariaCurrent);
}

function applySettings() {
  document.documentElement.dataset.theme = settings.theme;
  for (const name of ["tokens", "rows"]) {
    $(name).checked = settings[name] === "on";
    $("code").classList.toggle(`show-${name}`, $(name).checked);
  }
  const isCausal = settings.alignment === "causal" && !$("causal").disabled;
  $(isCausal ? "causal" : "span").checked = true;
  $("span-hint").hidden = isCausal;
  $("causal-hint").hidden = !isCausal;
  if (listing && listing.isCausal !== isCausal) {
    const { scrollLeft, scrollTop } = $("code");
    draw(listing.file);
    markLine();
    showDetails(null);
    $("code").scrollTo(scrollLeft, scrollTop);
  }
}

function changeSetting(name, value) {
  settings[name] = value;
  replacePlace(placeOf(location.hash));
  applySettings();
}

function openAddress() {
  readSettings();
  applySettings();
  $("filter").value = settings.filter;
  listPaths();
  route();
}

for (const name of ["tokens", "rows"]) $(name).onchange = () => changeSetting(name, $(name).checked ? "on" : "off");
for (const name of ["span", "causal"]) $(name).onchange = () => changeSetting("alignment", name);
$("theme").onclick = () => {
  const isDark = settings.theme === "dark" || (settings.theme !== "light" && matchMedia("(prefers-color-scheme: dark)").matches);
  changeSetting("theme", isDark ? "light" : "dark");
};
$("filter").oninput = () => {
  changeSetting("filter", $("filter").value);
  listPaths();
};
$("filter").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  const links = $("paths").querySelectorAll("a");
  if (links.length === 1) links[0].click();
  else links[0]?.focus();
};
$("unpin").onclick = unpin;

// Unlike `pointerover`, this does not fire when the text moves under a pointer at rest.
$("code").onpointermove = ({ target, buttons }) => {
  if (!buttons) listing?.drawNear();
  const link = target.closest("[data-start]");
  if (!link?.isConnected) return;
  link.title = pinned ? detailsOf(link).embedded : "";
  if (!pinned) showDetails(detailsOf(link));
};
$("code").onwheel = $("code").onkeydown = () => listing?.drawNear();
$("code").addEventListener("focusin", ({ target }) => {
  // The focus also comes back with the window, which must not end a pin.
  if (target.matches("[data-start]") && !pinned) showDetails(detailsOf(target));
});
$("code").onkeyup = ({ key, target }) => {
  if (key === "Tab" && target.matches("[data-start]")) showDetails(detailsOf(target));
};

addEventListener("keydown", (event) => {
  if (event.key === "Escape") unpin();
  if (event.key === "Enter" && event.target.matches("[data-start]:not([href])")) choose(event.target);
});

// A link may be older than the settings, and may be about to be copied or opened in a new tab.
addEventListener("pointerdown", ({ target }) => {
  const link = target.closest("a[href]");
  if (link) link.href = addressOf(link.id === "to-files" ? lastVisit.place : placeOf(link.hash));
});

addEventListener("click", (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const link = event.target.closest("a");
  const gutter = event.target.closest(".gutter");
  if (link) event.preventDefault();
  if (link?.dataset.start) choose(link);
  else if (link?.ariaCurrent) return;
  else if (link?.id === "to-files") go(lastVisit.place, positions[lastVisit.key]);
  else if (link) go(placeOf(link.hash));
  else if (gutter) chooseLine(gutter.dataset.number);
  else if ($("code").contains(event.target)) unpin();
});

// Back and Forward change the place but keep the settings. An address that is typed in brings its own.
addEventListener("popstate", () => {
  leave();
  if (history.state) route();
  else openAddress();
});
addEventListener("pagehide", () => {
  const key = shownKey;
  leave();
  shownKey = key; // the browser may keep the page, and show it again
  storePositions();
});
history.scrollRestoration = "manual";
openAddress();
