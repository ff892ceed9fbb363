// The nodes, as node_data.py packs them, and the search among their names.
const byId = (id) => document.getElementById(id);
const facts = JSON.parse(byId("facts").textContent);

async function unpack() {
  const text = atob(byId("packed").textContent), zipped = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) zipped[i] = text.charCodeAt(i);
  const stream = new Blob([zipped]).stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let at = 0;
  const columns = facts.columns.map(([length, width]) => {
    const column = new Uint32Array(length);
    for (let shift = 0; shift < 8 * width; shift += 8) {
      for (let i = 0; i < length; i++) column[i] |= bytes[at++] << shift;
    }
    return column;
  });
  return [new TextDecoder().decode(bytes.subarray(at)), ...columns];
}

// Where each name starts, in a text that has a zero before and after each.
function startsIn(text) {
  const starts = new Uint32Array(count + 1);
  for (let i = 0; i < count; i++) starts[i + 1] = text.indexOf("\0", starts[i] + 1);
  return starts;
}

// Each node's part of `others`.
function relation(counts, others) {
  const offsets = new Uint32Array(count + 1);
  for (let i = 0; i < count; i++) offsets[i + 1] = offsets[i] + counts[i];
  return (node) => others.subarray(offsets[node], offsets[node + 1]);
}

const [names, homes, radii, turns, degrees, ...relations] = await unpack();
const count = homes.length, nameStarts = startsIn(names);
const neighborsOf = relation(...relations.slice(0, 2)), similarTo = relation(...relations.slice(2));
const nameOf = (node) => names.slice(nameStarts[node] + 1, nameStarts[node + 1]);
const kindOf = (node) => (node < facts.nSources ? "source" : "target");

// What the reader has chosen. A cluster of -1 is the nodes without one.
const state = { level: facts.level, cluster: null, node: null, kind: "" };
const clusterOf = (node, level = state.level) => facts.islands.labels[level][homes[node]];
const colorOf = (cluster) => (cluster < 0 ? facts.grey : facts.colors[cluster % facts.colors.length]);
const isChosen = (node) =>
  (state.cluster === null || clusterOf(node) === state.cluster) &&
  (!state.kind || kindOf(node) === state.kind);

// From the best connected: a counting sort, since there may be millions.
const byDegree = (() => {
  let most = 0;
  for (let i = 0; i < count; i++) most = Math.max(most, degrees[i]);
  const places = new Uint32Array(most + 2), order = new Uint32Array(count);
  for (let i = 0; i < count; i++) places[most - degrees[i] + 1]++;
  for (let i = 0; i <= most; i++) places[i + 1] += places[i];
  for (let i = 0; i < count; i++) order[places[most - degrees[i]]++] = i;
  return order;
})();

// Drops case, accents and separators. One between digits stays, or 10.1.1 would find 101.1.
const PLAIN_LETTERS = { Ø: "O", Ł: "L", Đ: "D", Æ: "AE", Œ: "OE" };
const fold = (text) => text.normalize("NFKD").toUpperCase()
  .replace(/[\p{M}\p{Cf}]/gu, "")
  .replace(/[ØŁĐÆŒ]/g, (letter) => PLAIN_LETTERS[letter])
  .replace(/[^\p{L}\p{N}\0]+/gu, ".")
  .replace(/(?<!\d)\.|\.(?!\d)/g, "");
let folded;

// All the nodes that match: the name itself, then names that fold to it, then those that hold it.
function findNodes(query) {
  folded ??= ((text) => [text, startsIn(text)])(fold(names));
  const key = fold(query), grades = new Uint8Array(count);
  const [wanted, text, starts] = key ? [key, ...folded] : [query, names, nameStarts];
  for (let node = 0, at = text.indexOf(wanted); at >= 0; at = text.indexOf(wanted, starts[node + 1])) {
    while (starts[node + 1] < at) node++;
    const isWhole = starts[node + 1] - starts[node] - 1 === wanted.length;
    grades[node] = !isWhole ? 1 : nameOf(node) === query ? 3 : 2;
  }
  const found = [[], [], [], []];
  for (let i = 0; i < count; i++) if (grades[byDegree[i]]) found[grades[byDegree[i]]].push(byDegree[i]);
  return found[3].concat(found[2], found[1]);
}
