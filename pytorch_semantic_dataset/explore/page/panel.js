// The panel that describes a name or a token. It follows the pointer and the cursor until a click pins it.

// The `key` of the details on show.
let describedKey;

// Returns the details of the name or token that begins at this character of the file on show.
// They have a `title`, some `facts` by their labels, the `embedded` text, and the stream that they are of.
function detailsAt(start) {
  const { alignment, file } = state;
  const details = listing.isCausal ? tokenDetails(listing.file, start, listing.linkAt(start).textContent) : symbolDetails(listing.file, start);
  return { ...details, alignment, key: `${alignment} ${start} ${file}` };
}

// Returns the label of the file that defines a symbol, or null if the store lacks that file.
function definingFile(view, info) {
  // A label is a path, with its source in front if there are several.
  const label = view.label.slice(0, -view.file_path.length) + info.defined_in;
  return info.defined_in && scriptNumbers.has(label) ? label : null;
}

// Returns what is known about the identifier at this character.
function symbolInfoAt({ view, symbolAt }, start) {
  return view.meanings[view.symbols.meanings[symbolAt[start]]];
}

function symbolDetails(file, start) {
  const info = symbolInfoAt(file, start);
  const absence = definingFile(file.view, info) ? "" : " (not in this store)";
  return {
    title: info.name,
    facts: {
      Kind: info.kind,
      Type: info.type ?? "unknown",
      "Type origin": info.type_origin,
      Definition: info.definition,
      Docstring: info.docstring,
      "Defined in": info.defined_in ? `${info.defined_in}:${info.defined_line}${absence}` : info.module,
    },
    embedded: info.description,
  };
}

function tokenDetails(file, start, text) {
  return {
    title: text.trim() || JSON.stringify(text),
    facts: { Shows: "What was known with the cursor just after this token." },
    embedded: file.causal[file.tokenAt[start]],
  };
}

// Fills the panel. Without details, it says how it is used.
function renderPanel() {
  const start = listing?.unitStart(state.cursor) ?? null;
  const details = state.details ?? (start === null ? null : detailsAt(start));
  $("unpin").hidden = !state.isPinned;
  $("span-hint").hidden = state.alignment !== "span";
  $("causal-hint").hidden = state.alignment !== "causal";
  if (details?.key === describedKey) return;
  describedKey = details?.key;
  $("hint").hidden = Boolean(details);
  $("described").hidden = !details;
  $("name").textContent = details?.title ?? "";
  $("embedded").textContent = details?.embedded ?? "";
  const facts = Object.entries(details?.facts ?? {}).filter(([, value]) => value);
  $("facts").replaceChildren(...facts.flatMap(([label, value]) => [element("dt", {}, label), element("dd", {}, value)]));
  $("details").scrollTop = 0;
}
