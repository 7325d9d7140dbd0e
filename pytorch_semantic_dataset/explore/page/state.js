// The page's one state, and its place in the address and the history.
//
// The address holds the position, #file=PATH&line=N, and each setting that is not at its default.
// A history entry also has a memory of what the address does not hold: the scroll offsets, the
// cursor and the pinned details.

// The values that each switch can have, with its default first.
const SWITCHES = { theme: ["auto", "light", "dark"], tokens: ["off", "on"], rows: ["on", "off"], alignment: site.alignments };

// Only `update` changes this, and all that the page shows follows from it.
const state = {
  // `file` is null on the overview. `line` is the marked line, or null.
  ...positionOf(location.hash),
  ...settingsOf(location.hash),
  // The offset of the name or token that was last focused, if it is on the marked line.
  cursor: null,
  // What the panel shows in place of the cursor's details: those that are pinned, or pointed at.
  details: null,
  isPinned: false,
};

// Browsers ignore a page that changes its address too often, as a held key would make it do.
let isKeyHeld = false;

function update(changes) {
  Object.assign(state, changes);
  if (state.details?.alignment !== state.alignment) Object.assign(state, { details: null, isPinned: false });
  if (!isKeyHeld) writeAddress();
  render();
}

function positionOf(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  return { file: fields.get("file"), line: fields.get("line") };
}

function settingsOf(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  const switches = Object.entries(SWITCHES).map(([name, values]) => [name, values.find((value) => value === fields.get(name)) ?? values[0]]);
  return { ...Object.fromEntries(switches), filter: fields.get("filter") ?? "" };
}

// Returns the hash for a position, with the current settings.
function addressOf({ file = null, line = null }) {
  const fields = new URLSearchParams();
  if (file !== null) fields.set("file", file);
  if (line !== null) fields.set("line", line);
  for (const [name, [byDefault]] of Object.entries(SWITCHES)) {
    if (state[name] !== byDefault) fields.set(name, state[name]);
  }
  if (state.filter) fields.set("filter", state.filter);
  return `#${fields}`.replaceAll("%2F", "/");
}

// Makes the address agree with the state, without adding a step for Back.
function writeAddress() {
  const address = addressOf(state);
  if (address !== (location.hash || "#")) history.replaceState(history.state, "", address);
}

// Returns the key of the current history entry, and gives it one if it is new.
function entryKey() {
  if (!history.state) history.replaceState(`${Date.now()} ${Math.random()}`, "");
  return history.state;
}

// Memories by entry key. The tab's storage carries them over a reload, unless the user has blocked it.
const memories = {};
try {
  Object.assign(memories, JSON.parse(sessionStorage.getItem(location.pathname)));
} catch {}

function storeMemories() {
  try {
    sessionStorage.setItem(location.pathname, JSON.stringify(memories));
  } catch {}
}
