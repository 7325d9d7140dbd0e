// The panel that describes a name or a token. It follows the pointer until a click pins it.

let pinned = null; // the details that the panel holds on to

// The label of the file that defines a symbol, or null if the store lacks that file.
function homeOf(view, meaning) {
  // A label is a path, with its source in front if there are several.
  const label = view.label.slice(0, -view.file_path.length) + meaning.defined_in;
  return meaning.defined_in && numberOf.has(label) ? label : null;
}

function meaningAt({ view, symbolAt }, start) {
  return view.meanings[view.symbols.meanings[symbolAt[start]]];
}

function symbolDetails(file, start) {
  const meaning = meaningAt(file, start);
  const absence = homeOf(file.view, meaning) ? "" : " (not in this store)";
  return {
    title: meaning.name,
    facts: {
      Kind: meaning.kind,
      Type: meaning.type ?? "unknown",
      Definition: meaning.definition,
      Docstring: meaning.docstring,
      "Defined in": meaning.defined_in ? `${meaning.defined_in}:${meaning.defined_line}${absence}` : meaning.module,
    },
    embedded: meaning.description,
  };
}

function tokenDetails(file, start, text) {
  return {
    title: text.trim() || JSON.stringify(text),
    facts: { Shows: "What was known with the cursor just after this token." },
    embedded: file.causal[file.tokenAt[start]],
  };
}

// Without details, the panel says how it is used.
function showDetails(details, { pin = false } = {}) {
  pinned = pin ? details : null;
  $("unpin").hidden = !pinned;
  $("hint").hidden = Boolean(details);
  $("described").hidden = !details;
  $("name").textContent = details?.title ?? "";
  $("embedded").textContent = details?.embedded ?? "";
  const facts = Object.entries(details?.facts ?? {}).filter(([, value]) => value);
  $("facts").replaceChildren(...facts.flatMap(([label, value]) => [element("dt", {}, label), element("dd", {}, value)]));
}

function unpin() {
  if (pinned) showDetails(pinned);
}
