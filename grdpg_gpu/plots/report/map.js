// The map. Plotly draws a few thousand of the nodes in view, and never sees a name: it would read
// one as markup.
"use strict";
(async () => {
  const MOST_DRAWN = 4000, FEWEST_OF_A_CLUSTER = 10, MOST_MATCHES = 8;
  const SIZE = 65536, WHOLE = [-0.04 * SIZE, 1.04 * SIZE];
  const [plot, tip, search, only, matches, shown] =
    ["plot", "tip", "search", "only", "matches", "shown"].map((id) => document.getElementById(id));
  const { count, sources, step, colors, bipartite } =
    JSON.parse(document.getElementById("nodes").dataset.about);
  shown.textContent = "Drawing…";

  function unpack(id, type) {
    const text = atob(document.getElementById(id).textContent);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Response(stream, { headers: { "Content-Type": type } });
  }

  // From a blob, Plotly is compiled on another thread while the nodes are unpacked.
  const src = URL.createObjectURL(await unpack("plotly", "text/javascript").blob());
  const loading = new Promise((onload, onerror) =>
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror })));
  const bytes = new Uint8Array(await unpack("nodes", "application/octet-stream").arrayBuffer());

  // The layout is that of map_data.py.
  const pair = (plane, i) => bytes[plane * count + i] + 256 * bytes[(plane + 1) * count + i];
  const names = new TextDecoder().decode(bytes.subarray(10 * count));
  const x = new Float32Array(count), y = new Float32Array(count), luck = new Float32Array(count);
  const cluster = new Uint16Array(count), starts = new Uint32Array(count + 1);
  let state = 1;
  const random = () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  for (let i = 0; i < count; i++) {
    // A coordinate was rounded down to a step, so any place within that step is as right.
    x[i] = pair(0, i) + step * random();
    y[i] = pair(2, i) + step * random();
    luck[i] = random();
    cluster[i] = pair(4, i);
    starts[i + 1] = names.indexOf("\n", starts[i] + 1);
  }

  const number = (value) => value.toLocaleString("en");
  const nameOf = (i) => names.slice(starts[i] + 1, starts[i + 1]);
  const sideOf = (i) => (bipartite ? (i < sources ? " (source)" : " (target)") : "");
  const element = (kind, text) => Object.assign(document.createElement(kind), { textContent: text });

  function describe(i) {
    const degree = pair(6, i) + SIZE * pair(8, i);
    const where = cluster[i] ? `cluster ${cluster[i] - 1}` : "no cluster";
    const edges = `${number(degree)} edge${degree === 1 ? "" : "s"}`;
    return [element("bdi", nameOf(i)), `${sideOf(i)}: ${where}, ${edges}`];
  }

  let picked = -1;

  function sample([left, right], [bottom, top]) {
    const wanted = Number(only.value), totals = new Uint32Array(colors.length);
    const inView = (i) => x[i] >= left && x[i] <= right && y[i] >= bottom && y[i] <= top &&
      (wanted ? cluster[i] === wanted : cluster[i] > 0);
    for (let i = 0; i < count; i++) if (inView(i)) totals[cluster[i]]++;
    const total = totals.reduce((a, b) => a + b), nodes = [];
    const fewest = Math.min(FEWEST_OF_A_CLUSTER, MOST_DRAWN / colors.length);
    const odds = Array.from(totals, (n) => Math.max(MOST_DRAWN / total, fewest / n));
    for (let i = 0; i < count; i++) if (luck[i] <= odds[cluster[i]] && inView(i)) nodes.push(i);
    shown.textContent = nodes.length < total
      ? `${number(nodes.length)} of the ${number(total)} nodes in view. Zoom in for more.`
      : `${number(total)} in view.`;
    return nodes.sort((a, b) => luck[b] - luck[a]);
  }

  function trace(nodes, marker) {
    const symbol = bipartite ? nodes.map((i) => (i < sources ? "circle" : "diamond")) : "circle";
    return {
      type: "scatter", mode: "markers", hoverinfo: "none", customdata: nodes,
      x: nodes.map((i) => x[i]), y: nodes.map((i) => y[i]),
      marker: { color: nodes.map((i) => colors[cluster[i]]), symbol, ...marker },
    };
  }

  function draw(across = plot.layout.xaxis.range, up = plot.layout.yaxis.range) {
    const nodes = sample(across, up);
    const traces = [
      trace(nodes, { size: nodes.length > 1500 ? 5 : nodes.length > 200 ? 7 : 11, opacity: 0.8 }),
      trace(picked >= 0 && cluster[picked] ? [picked] : [], { size: 16, line: { width: 3, color: "#000" } }),
    ];
    const layout = {
      xaxis: { range: [...across], visible: false }, yaxis: { range: [...up], visible: false },
      margin: { l: 0, r: 0, t: 26, b: 0 }, showlegend: false, dragmode: "pan", hovermode: "closest",
    };
    const home = { name: "Whole map", icon: Plotly.Icons.home, click: () => draw(WHOLE, WHOLE) };
    return Plotly.react(plot, traces, layout, {
      scrollZoom: true, responsive: true, doubleClick: false, displaylogo: false, displayModeBar: true,
      modeBarButtons: [["pan2d", "zoom2d", "zoomIn2d", "zoomOut2d", home, "toImage"]],
    });
  }

  function pick(i, zoom) {
    picked = i;
    matches.replaceChildren(...describe(i), cluster[i] ? "" : ". It is not on the map.");
    if (cluster[i] !== Number(only.value)) only.value = 0;
    const around = (centre) => [centre - SIZE / 6, centre + SIZE / 6];
    return zoom && cluster[i] ? draw(around(x[i]), around(y[i])) : draw();
  }

  function nodeAt(offset) {
    let [low, high] = [0, count];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (starts[middle] <= offset) low = middle; else high = middle;
    }
    return low;
  }

  // The name itself comes first, then in any case, then names that start with it or hold it.
  function find(query) {
    const text = query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), found = new Set();
    const whole = `\n${text}(?=\n)`;
    for (const [pattern, flags] of [[whole, "g"], [whole, "gi"], [`\n${text}`, "gi"], [text, "gi"]]) {
      for (const match of names.matchAll(new RegExp(pattern, flags))) {
        if (found.add(nodeAt(match.index)).size === MOST_MATCHES) return [...found];
      }
    }
    return [...found];
  }

  function suggest() {
    const query = search.value.trim(), found = query ? find(query) : [];
    matches.replaceChildren(...found.map((i) =>
      Object.assign(element("button", nameOf(i) + sideOf(i)), { onclick: () => pick(i, true) })));
    if (query && !found.length) matches.textContent = "No node on this page has such a name.";
    return found;
  }

  await loading;
  await draw(WHOLE, WHOLE);
  plot.on("plotly_relayout", () => draw());
  plot.on("plotly_doubleclick", () => draw(WHOLE, WHOLE));
  plot.on("plotly_click", ({ points }) => matches.replaceChildren(...describe(points[0].customdata)));
  plot.on("plotly_unhover", () => (tip.hidden = true));
  plot.on("plotly_hover", ({ points, event }) => {
    const box = plot.getBoundingClientRect(), left = event.clientX - box.left;
    tip.replaceChildren(...describe(points[0].customdata));
    tip.hidden = false;
    tip.style.left = `${left < box.width / 2 ? left + 14 : left - 14 - tip.offsetWidth}px`;
    tip.style.top = `${event.clientY - box.top - 14}px`;
  });
  only.onchange = () => draw(WHOLE, WHOLE);
  search.oninput = suggest;
  search.onkeydown = ({ key }) => key === "Enter" && suggest().slice(0, 1).map((i) => pick(i, true));
  plot.dataset.ready = Math.round(performance.now());
})().catch((error) => {
  document.getElementById("shown").textContent = `This browser could not draw the map: ${error}`;
});
