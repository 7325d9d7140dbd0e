// The page's state is its address: #file=PATH&line=N.

const $ = (id) => document.getElementById(id);
const numberOf = new Map(site.paths.map((path, number) => [path, number]));
const address = (file, line) => `#${new URLSearchParams(line ? { file, line } : { file })}`;
const place = () => new URLSearchParams(location.hash.slice(1));
const wantedPath = () => place().get("file") || current?.view.label || site.paths[0];
let current = null;

function showDetails(title, facts) {
  const list = element("dl");
  for (const [label, value] of Object.entries(facts)) {
    if (value) list.append(element("dt", {}, label), element("dd", {}, value));
  }
  $("details").replaceChildren(element("h2", {}, title), list);
}

function pointable(properties, describe) {
  return element("a", { tabIndex: 0, onmouseenter: describe, onfocus: describe, ...properties });
}

function symbolLink(symbol) {
  const meaning = current.view.meanings[current.view.symbols.meanings[symbol]];
  // A label is a path, with its source in front if there are several.
  const target = current.view.label.slice(0, -current.view.file_path.length) + meaning.defined_in;
  const isHere = meaning.defined_in && numberOf.has(target);
  const home = meaning.defined_in && `${meaning.defined_in}:${meaning.defined_line}${isHere ? "" : " (not in this store)"}`;
  const link = pointable({ className: meaning.definition ? "" : "unresolved" }, () =>
    showDetails(meaning.name, {
      Kind: meaning.kind,
      Type: meaning.type ?? "unknown",
      Definition: meaning.definition,
      Docstring: meaning.docstring,
      "Defined in": home || meaning.module,
      "Embedded text": meaning.description,
    }),
  );
  if (isHere) link.href = address(target, meaning.defined_line);
  return link;
}

function tokenLink(token) {
  const link = pointable({ className: "carries" }, () =>
    showDetails(link.textContent.trim(), { "Embedded text, with the cursor after this token": current.causal[token] }),
  );
  return link;
}

function draw({ keepScroll = false } = {}) {
  const isCausal = $("causal").checked;
  const scroll = keepScroll ? $("code").scrollTop : 0;
  const lineElement = drawFile($("code"), current, isCausal, isCausal ? tokenLink : symbolLink);
  $("code").scrollTop = scroll;
  const target = lineElement(Number(place().get("line")));
  target?.classList.add("target");
  if (target && !keepScroll) {
    target.scrollIntoView({ block: "center" });
    target.tabIndex = -1;
    target.focus({ preventScroll: true }); // so that Tab goes on from the definition
  }
  const { label, split, cut_short } = current.view;
  $("path").replaceChildren(label, element("small", {}, ` ${split}${cut_short ? ", analysis cut short" : ""}`));
  const hint = isCausal
    ? "Point at an underlined token to see what was known just after it."
    : "Point at a name, or reach it with Tab. A click or Enter goes to its definition.";
  $("details").replaceChildren(element("p", { className: "muted" }, hint));
  markCurrentPath()?.scrollIntoView({ block: "nearest" });
}

// Each file's script calls this.
function receiveFile(view) {
  if (view.label !== wantedPath()) return;
  current = indexFile(view);
  draw();
}

function route() {
  const isBrowsing = place().has("file");
  $("overview").hidden = isBrowsing;
  $("browser").hidden = !isBrowsing;
  $("to-overview").ariaCurrent = isBrowsing ? null : "page";
  $("to-files").ariaCurrent = isBrowsing ? "page" : null;
  if (!isBrowsing) return;
  const path = wantedPath();
  const fail = (why) => $("code").replaceChildren(element("p", { className: "line muted" }, why));
  if (path === current?.view.label) return draw();
  if (!numberOf.has(path)) return fail(`This store has no file ${path}.`);
  const script = element("script", {
    src: `${site.folder}/${numberOf.get(path)}.js`,
    onload: () => script.remove(),
    onerror: () => fail(`The folder ${decodeURIComponent(site.folder)} must lie beside this page.`),
  });
  document.head.append(script);
}

function listPaths() {
  const wanted = $("filter").value.toLowerCase();
  const matching = site.paths.filter((path) => path.toLowerCase().includes(wanted));
  const list = document.createDocumentFragment();
  for (const [folder, paths] of Map.groupBy(matching, (path) => path.slice(0, path.lastIndexOf("/") + 1))) {
    list.append(element("b", { title: folder }, folder || "./"));
    for (const path of paths) list.append(element("a", { href: address(path), title: path }, path.slice(folder.length)));
  }
  $("paths").replaceChildren(list);
  markCurrentPath();
}

function markCurrentPath() {
  const links = [...$("paths").querySelectorAll("a")];
  for (const link of links) link.ariaCurrent = link.title === current?.view.label ? "page" : null;
  return links.find((link) => link.ariaCurrent);
}

for (const name of ["tokens", "rows"]) {
  $(name).onchange = () => $("code").classList.toggle(`show-${name}`, $(name).checked);
  $(name).onchange();
}
$("span").onchange = $("causal").onchange = () => current && draw({ keepScroll: true });
$("filter").oninput = listPaths;
$("theme").onclick = () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};
addEventListener("hashchange", route);
listPaths();
route();
