// The lists and the cards. A name only ever enters the page as a text node.
const number = (value) => value.toLocaleString("en");
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const separated = (parts) => parts.flatMap((part, i) => (i ? [", ", part] : [part]));
const clusterName = (cluster) => (cluster < 0 ? "no cluster" : `cluster ${cluster}`);

function element(kind, properties, ...children) {
  const made = Object.assign(document.createElement(kind), properties);
  made.append(...children.flat(Infinity));
  return made;
}
const aside = (...parts) => element("span", { className: "aside" }, parts);
const paragraph = (...parts) => element("p", {}, parts);
const button = (text, onclick) => element("button", { onclick }, text);
const isolated = (name) => element("span", { className: "name" }, name);
const nameText = (node) => isolated(nameOf(node));

function nodeLink(node) {
  const link = element("a", { href: "#node", className: "name" }, nameOf(node));
  link.dataset.node = node;
  return link;
}

function clusterLink(cluster, level = state.level) {
  const swatch = element("span", { className: "swatch", style: `background:${colorOf(cluster)}` });
  const link = element("a", { href: "#cluster" }, swatch, clusterName(cluster));
  Object.assign(link.dataset, { cluster, level });
  return link;
}

// A list that starts short and grows on request, so that any length stays quick.
function growing(items, row, first, className = "rows") {
  const list = element("ul", { className }), rest = aside();
  const more = button("Show more", ({ isTrusted }) => {
    const next = grow(Math.max(50, 2 * list.children.length));
    if (isTrusted) next.querySelector("a")?.focus();
  });
  function grow(n) {
    const start = list.children.length;
    list.append(...Array.from(items.slice(start, start + n), (item) => element("li", {}, row(item))));
    rest.textContent = ` ${number(list.children.length)} of ${number(items.length)} shown`;
    more.hidden = rest.hidden = list.children.length === items.length;
    return list.children[start];
  }
  grow(first);
  return items.length ? element("div", {}, list, more, rest) : paragraph(aside("None."));
}

function download(file, rows) {
  // A spreadsheet would run a name that starts like a formula.
  const safe = (text) => (/^[\s=+@-]/.test(text) && !/^-\d+$/.test(text) ? `'${text}` : text);
  const cell = (value) => (typeof value === "string" ? `"${safe(value).replaceAll('"', '""')}"` : value);
  const lines = rows.map((row) => `${row.map(cell)}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  element("a", { href, download: file }).click();
}

const nodeFacts = (node, cluster) => [
  facts.bipartite ? `${kindOf(node)}, ` : "", cluster, `, ${counted(degrees[node], "edge")}`,
];
const map = createMap({
  describe: (node) => [nameText(node), ": ", ...nodeFacts(node, clusterName(clusterOf(node)))],
  onPick: (node) => update({ node }, map.redraw),
});

function clusterSize(cluster) {
  const { sizes, sources } = facts.levels[state.level], size = sizes[cluster];
  if (!facts.bipartite) return counted(size, "node");
  return `${counted(sources[cluster], "source")} and ${counted(size - sources[cluster], "target")}`;
}

function clusterHabit(cluster) {
  const { habits, inside, partners, shares } = facts.levels[state.level];
  const others = partners[cluster].map((other, i) => [clusterLink(other), ` (${shares[cluster][i]})`]);
  if (!others.length) return "It has no edge to another cluster.";
  return [`It ${habits[cluster]}: ${inside[cluster]} of its edges stay inside. Its main partners: `, separated(others), "."];
}

// The clusters of another level that share nodes with this one.
function relatives(cluster, level) {
  const { labels } = facts.islands;
  const found = new Set(labels[level]?.filter((_, island) => labels[state.level][island] === cluster));
  return [...found].sort((a, b) => a - b);
}

function showCard(card, heading, close, parts) {
  card.hidden = false;
  card.replaceChildren(element("h3", {}, heading, button("Close", close)), ...parts);
}

function showClusterCard() {
  const { cluster, level } = state;
  if (cluster === null) return void (byId("cluster").hidden = true);
  const parts = cluster < 0 ? [] : [paragraph(`${clusterSize(cluster)}. `, clusterHabit(cluster))];
  for (const [words, other] of [["Part of", level - 1], ["Divides into", level + 1]]) {
    const found = relatives(cluster, other);
    if (found.length) parts.push(aside(words), growing(found, (one) => clusterLink(one, other), 12, "inline"));
  }
  const close = () => (update({ cluster: null }, map.showWhole), byId("search").focus());
  showCard(byId("cluster"), `Nodes in ${clusterName(cluster)}`, close, parts);
}

function showNodeCard() {
  const { node } = state;
  if (node === null) return void (byId("node").hidden = true);
  const rank = facts.alerts?.nodes.indexOf(node) ?? -1, neighbors = neighborsOf(node);
  const parts = [paragraph(nodeFacts(node, clusterLink(clusterOf(node))))];
  if (rank >= 0 && rank < facts.alerts.n_alerts) parts.push(paragraph(alertRow(rank)));
  if (degrees[node] && !neighbors.length) {
    parts.push(paragraph(aside("To stay small, the page leaves out this node's neighbours.")));
  } else {
    parts.push(aside("Neighbours, best connected first"), growing(neighbors, nodeLink, 10, "inline"));
    parts.push(aside("Most like it"), growing(similarTo(node), nodeLink, 10, "inline"));
  }
  const close = () => (update({ node: null }, map.redraw), byId("plot").focus());
  showCard(byId("node"), nameText(node), close, parts);
}

let listed;
function showNodeList() {
  const query = byId("search").value, matches = query ? findNodes(query) : byDegree;
  listed = state.cluster === null && !state.kind ? matches : matches.filter(isChosen);
  const where = state.cluster === null ? "" : ` in ${clusterName(state.cluster)}`;
  const amount = counted(listed.length, state.kind || "node"), elsewhere = matches.length - listed.length;
  byId("count").replaceChildren(query ? `Found ${amount}${where}. ` : `${amount}${where}, best connected first.`);
  if (query && elsewhere) {
    const widen = () => (update({ cluster: null, kind: "" }, map.showWhole), byId("search").focus());
    byId("count").append(button(`Show ${number(elsewhere)} more elsewhere`, widen));
  }
  const row = (node) => [nodeLink(node), " ", aside(nodeFacts(node, clusterName(clusterOf(node))))];
  byId("matches").replaceChildren(growing(listed, row, query || where ? 20 : 10));
}

function showClusterList() {
  const { sizes } = facts.levels[state.level], query = byId("cluster-search").value;
  // The three best connected of each kind of node, or those that were sought.
  const leaders = sizes.map(() => ({ source: [], target: [] }));
  for (const node of query ? findNodes(query) : byDegree) {
    const few = leaders[clusterOf(node)]?.[kindOf(node)];
    if (few?.length < 3) few.push(node);
  }
  const sought = /^\d+$/.test(query) && sizes[Number(query)] ? [Number(query)] : [];
  const others = [...sizes.keys()].filter((one) => Object.values(leaders[one]).flat().length || (!query && sizes[one]));
  const named = ([kind, few]) =>
    (few.length ? [facts.bipartite ? `; ${kind}s ` : ": ", separated(few.map(nodeLink))] : []);
  const row = (cluster) => [
    element("b", {}, clusterLink(cluster)), ` ${clusterSize(cluster)}`,
    Object.entries(leaders[cluster]).map(named), element("div", { className: "aside" }, clusterHabit(cluster)),
  ];
  byId("cluster-list").replaceChildren(growing([...new Set([...sought, ...others])], row, 12));
  const keyed = [...sizes.keys()].slice(0, 12), rest = sizes.length - keyed.length;
  if (facts.islands.labels[state.level].includes(-1)) keyed.unshift(-1);
  byId("colors").replaceChildren(...keyed.map((one) => clusterLink(one)), rest ? `and ${number(rest)} more` : "");
}

function alertRow(rank) {
  const { name, p, reason, partners } = facts.alerts.rows[rank], node = facts.alerts.nodes[rank];
  const source = node < 0 ? isolated(name) : nodeLink(node);
  const listing = ` with ${partners.join(", ")}`, at = reason.lastIndexOf(listing);
  const words = at < 0 ? reason
    : [reason.slice(0, at), " with ", separated(partners.map(isolated)), reason.slice(at + listing.length)];
  return [
    aside(`${rank + 1}. `), element("b", {}, source), " ", aside(`p = ${p}`),
    element("div", { className: "reason" }, "It ", words),
  ];
}

function showAlerts({ rows, n_standing, n_alerts }) {
  const ranks = [...rows.keys()];
  byId("standing").append(growing(ranks.slice(0, n_standing), alertRow, 15));
  byId("by-chance").append(growing(ranks.slice(n_standing, n_alerts), alertRow, 3));
  byId("next-in-rank").append(growing(ranks.slice(n_alerts), alertRow, 15));
  byId("download-alerts").onclick = () => download("alerts.csv", [
    ["rank", "source", "p_value", "stands_out", "reason"],
    ...rows.map(({ name, p, reason }, rank) => [rank + 1, name, Number(p), Number(rank < n_standing), reason]),
  ]);
}

// Change the state, and show again whatever depends on the change.
function update(changes, moveMap) {
  const changed = (key) => listed === undefined || (key in changes && changes[key] !== state[key]);
  const [level, cluster, kind] = ["level", "cluster", "kind"].map(changed);
  Object.assign(state, changes);
  for (const select of document.querySelectorAll(".level")) select.value = state.level;
  byId("kind").value = state.kind;
  if (level) showClusterList();
  if (level || cluster || kind) showNodeList();
  showClusterCard();
  showNodeCard();
  moveMap();
}

function goTo(card) {
  byId("plot").scrollIntoView();
  byId(card).focus({ preventScroll: true });
}

function chooseNode(node) {
  const widened = isChosen(node) ? {} : { cluster: null, kind: "" };
  update({ node, ...widened }, () => map.showNode(node));
  goTo("node");
}

// Links are followed here: inside a notebook's frame, "#part" would load the notebook.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  event.preventDefault();
  const { node, cluster, level } = link.dataset;
  if (node) {
    if (node >= 0) chooseNode(Number(node));
  } else if (cluster) {
    byId("search").value = "";
    listed = undefined;
    update({ level: Number(level), cluster: Number(cluster), node: null }, () => map.showCluster(state.cluster));
    goTo("cluster");
  } else {
    const part = byId(link.getAttribute("href").slice(1));
    part.scrollIntoView();
    Object.assign(part, { tabIndex: -1 }).focus({ preventScroll: true });
  }
});
for (const select of document.querySelectorAll(".level")) {
  select.onchange = () => update({ level: Number(select.value), cluster: null }, map.showWhole);
}
byId("kind").onchange = () => update({ kind: byId("kind").value, node: null }, map.redraw);
byId("search").oninput = showNodeList;
byId("search").addEventListener("keydown", ({ key }) => {
  if (key === "Enter" && listed.length) chooseNode(listed[0]);
});
byId("cluster-search").oninput = showClusterList;
byId("download").onclick = () => {
  const kind = (value) => (facts.bipartite ? [value] : []);
  const row = (node) => [nameOf(node), ...kind(kindOf(node)), clusterOf(node), degrees[node]];
  const file = state.cluster === null ? "nodes.csv" : `cluster-${state.cluster}.csv`;
  download(file, [["node", ...kind("side"), "cluster", "edges"], ...Array.from(listed, row)]);
};
// Paper has no button to press.
addEventListener("beforeprint", () => {
  const buttons = document.querySelectorAll(":is(#standing, #by-chance, #cluster-list) button");
  for (const more of buttons) if (!more.hidden) more.click();
}, { once: true });

if (facts.alerts) showAlerts(facts.alerts);
update({}, map.showWhole);
byId("plot").dataset.ready = "";
