// The sidebar, which lists the files that the filter lets through.

const scriptNumbers = new Map(site.paths.map((path, number) => [path, number]));
// The `reason` and any `original` of each file or folder that gave no rows, by its label.
const skipped = new Map(site.skipped?.map((file) => [file.label, file]));
// The filter and the file that the sidebar was last drawn for.
const listed = { filter: null, file: null };

// Returns the entry of `skipped` for a path, or for the folder that it lies in.
function skippedEntry(path) {
  for (let end = path.length; end > 0; end = path.lastIndexOf("/", end - 1)) {
    if (skipped.has(path.slice(0, end))) return skipped.get(path.slice(0, end));
  }
}

function renderPaths() {
  if (listed.filter === state.filter && listed.file === state.file) return;
  if (listed.filter !== state.filter) $("paths").replaceChildren(matchingPaths());
  const links = [...$("paths").querySelectorAll("a")];
  const current = links.find((link) => link.title === state.file);
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    // The list is one stop for Tab, and the arrow keys move within it.
    link.tabIndex = link === (current ?? links[0]) ? 0 : -1;
  }
  current?.scrollIntoView({ block: "nearest" });
  Object.assign(listed, { filter: state.filter, file: state.file });
}

// Returns the files whose paths hold every word of the filter, by folder, and then the skipped ones that do.
function matchingPaths() {
  const words = state.filter.normalize().toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (path) => words.every((word) => path.normalize().toLowerCase().includes(word));
  const list = document.createDocumentFragment();
  for (const [folder, paths] of Map.groupBy(site.paths.filter(matches), (path) => path.slice(0, path.lastIndexOf("/") + 1))) {
    list.append(element("b", { title: folder }, folder || "./"));
    for (const file of paths) list.append(fileLink(file, file.slice(folder.length)));
  }
  const folder = skippedEntry(state.filter.trim());
  const leftOut = words.length ? [...skipped.values()].filter((file) => file === folder || matches(file.label)) : [];
  if (leftOut.length) list.append(element("b", {}, "Skipped"));
  for (const { label, reason, original } of leftOut) {
    const link = fileLink(label, label, element("small", {}, original ? `${reason}: ${original}` : reason));
    list.append(Object.assign(link, { className: "skipped" }));
  }
  const none = site.skipped ? "No file matches." : "No stored file matches. This store does not name its skipped files.";
  if (!list.hasChildNodes()) list.append(element("p", { className: "muted" }, none));
  return list;
}

function fileLink(file, ...children) {
  return element("a", { href: addressOf({ file }), title: file }, ...children);
}
