// The map: a canvas, which leaves the wheel and one finger to the page.
function createMap({ describe, onPick }) {
  const MOST_DRAWN = 25000, MOST_LABELS = 40, MOST_ZOOM = 500, STEP = 1.8, REACH_PX = 14;
  const [plot, tip, box] = ["plot", "tip", "box"].map(byId), pen = plot.getContext("2d");
  const [WIDTH, HEIGHT] = facts.frame, WHOLE = { x: WIDTH / 2, y: HEIGHT / 2, zoom: 1 };
  const { ellipses } = facts.islands;
  const alerted = facts.alerts?.nodes.slice(0, facts.alerts.n_standing).filter((i) => i >= 0) ?? [];

  // A place was rounded down to a step, so any place within that step is as right.
  const x = new Float32Array(count), y = new Float32Array(count), luck = new Float32Array(count);
  const sizes = new Uint32Array(ellipses.length);
  let seed = 1;
  const random = () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  for (let i = 0; i < count; i++) {
    const ellipse = ellipses[homes[i]];
    const radius = (radii[i] + random()) / 256, angle = (turns[i] + random()) * Math.PI / 128;
    x[i] = ellipse[0] + ellipse[2] * radius * Math.cos(angle);
    y[i] = ellipse[1] + ellipse[3] * radius * Math.sin(angle);
    luck[i] = random();
    sizes[homes[i]]++;
  }

  let view = WHOLE, drawn = [], width, height;
  const scale = () => view.zoom * width / WIDTH;
  const toScreen = (u, v) => [width / 2 + (u - view.x) * scale(), height / 2 + (v - view.y) * scale()];
  const toMap = ([u, v]) => [view.x + (u - width / 2) / scale(), view.y + (v - height / 2) / scale()];
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  const isOfKind = (i) => !state.kind || kindOf(i) === state.kind;

  function nodesIn({ x: u, y: v, zoom }) {
    const across = WIDTH / 2 / zoom, down = HEIGHT / 2 / zoom, nodes = [];
    for (let i = 0; i < count; i++) {
      if (Math.abs(x[i] - u) < across && Math.abs(y[i] - v) < down && isOfKind(i)) nodes.push(i);
    }
    return nodes;
  }

  function nearest(nodes, u, v) {
    let best, least = Infinity;
    for (const i of nodes) {
      const distance = (x[i] - u) ** 2 + (y[i] - v) ** 2;
      if (distance < least) [best, least] = [i, distance];
    }
    return best;
  }

  function insideFrame({ x: u, y: v, zoom }) {
    zoom = clamp(zoom, 1, MOST_ZOOM);
    const within = (value, side) => clamp(value, side / 2 / zoom, side - side / 2 / zoom);
    return { x: within(u, WIDTH), y: within(v, HEIGHT), zoom };
  }

  // Every change of view passes here. An empty one goes to the nearest node instead.
  function show(wanted = view) {
    view = insideFrame(wanted);
    let nodes = nodesIn(view);
    if (!nodes.length) {
      const node = nearest(nodesIn(WHOLE), view.x, view.y) ?? 0;
      view = insideFrame({ x: x[node], y: y[node], zoom: view.zoom });
      nodes = nodesIn(view);
    }
    // Each island keeps a few nodes, however small it is.
    const odds = MOST_DRAWN / nodes.length, fewest = Math.min(20, MOST_DRAWN / sizes.length);
    drawn = nodes.filter((i) => luck[i] < Math.max(odds, fewest / sizes[homes[i]]));
    tip.hidden = true;
    draw(drawn.length / nodes.length);
    byId("shown").textContent = drawn.length < nodes.length
      ? `${number(drawn.length)} of the ${number(nodes.length)} nodes in view are drawn: zoom in for more.`
      : `${counted(nodes.length, "node")} in view.`;
    plot.dataset.view = JSON.stringify(view);
  }

  function draw(shareDrawn) {
    ({ width, height } = plot.getBoundingClientRect());
    const sharpness = Math.max(2, devicePixelRatio); // Paper wants more than a screen does.
    [plot.width, plot.height] = [width * sharpness, height * sharpness];
    pen.scale(sharpness, sharpness);
    pen.globalAlpha = 0.12;
    ellipses.forEach(([u, v, a, b], island) => {
      pen.fillStyle = colorOf(facts.islands.labels[state.level][island]);
      pen.beginPath();
      pen.ellipse(...toScreen(u, v), a * scale(), b * scale(), 0, 0, 2 * Math.PI);
      pen.fill();
    });
    const dotRadii = ellipses.map(([, , a, b], island) =>
      clamp(0.62 * scale() * Math.sqrt(a * b / (sizes[island] * shareDrawn)), 0.7, 7));
    for (const i of drawn) {
      const [u, v] = toScreen(x[i], y[i]), r = dotRadii[homes[i]];
      pen.globalAlpha = isChosen(i) ? 1 : 0.2;
      pen.fillStyle = pen.strokeStyle = colorOf(clusterOf(i));
      if (r < 1.5) {
        pen.fillRect(u - r, v - r, 2 * r, 2 * r);
        continue;
      }
      pen.beginPath();
      if (kindOf(i) === "source") {
        pen.arc(u, v, r, 0, 2 * Math.PI);
        pen.fill();
      } else {
        for (const [a, b] of [[r, 0], [0, r], [-r, 0], [0, -r]]) pen.lineTo(u + a, v + b);
        pen.closePath();
        pen.stroke();
      }
    }
    pen.globalAlpha = 1;
    drawLabels();
    for (const node of alerted) ring(node, 8, "#e0312a");
    if (state.node === null) return;
    Object.assign(pen, { strokeStyle: "#888", lineWidth: 1 });
    pen.beginPath();
    for (const other of neighborsOf(state.node).subarray(0, 200)) {
      pen.moveTo(...toScreen(x[state.node], y[state.node]));
      pen.lineTo(...toScreen(x[other], y[other]));
    }
    pen.stroke();
    ring(state.node, 12, "#000");
  }

  function ring(node, radius, color) {
    pen.beginPath();
    pen.arc(...toScreen(x[node], y[node]), radius, 0, 2 * Math.PI);
    for (const [strokeStyle, lineWidth] of [["#fff", 5], [color, 2.5]]) {
      Object.assign(pen, { strokeStyle, lineWidth }).stroke();
    }
  }

  // The numbers of the largest clusters in view, where they do not cover each other.
  function drawLabels() {
    const groups = [...Map.groupBy(drawn, (i) => clusterOf(i))], taken = [];
    Object.assign(pen, { font: "bold 13px system-ui", textAlign: "center", textBaseline: "middle" });
    for (const [cluster, nodes] of groups.sort((a, b) => b[1].length - a[1].length).slice(0, MOST_LABELS)) {
      const mean = (values) => nodes.reduce((sum, i) => sum + values[i], 0) / nodes.length;
      const [u, v] = toScreen(mean(x), mean(y)), text = cluster < 0 ? "none" : `${cluster}`;
      if (taken.some(([a, b]) => Math.abs(a - u) < 48 && Math.abs(b - v) < 20)) continue;
      taken.push([u, v]);
      Object.assign(pen, { strokeStyle: "#fff", lineWidth: 4, lineJoin: "round" }).strokeText(text, u, v);
      Object.assign(pen, { fillStyle: "#111" }).fillText(text, u, v);
    }
  }

  function fit(left, top, right, bottom, margin = 1) {
    const zoom = Math.min(WIDTH / (right - left), HEIGHT / (bottom - top)) / margin;
    show({ x: (left + right) / 2, y: (top + bottom) / 2, zoom });
  }

  function fitIslands(isWanted, margin) {
    const wanted = ellipses.filter((_, island) => isWanted(island));
    const edge = (axis, sign) =>
      sign * wanted.reduce((most, e) => Math.max(most, sign * e[axis] + e[axis + 2]), -Infinity);
    if (wanted.length) fit(edge(0, -1), edge(1, -1), edge(0, 1), edge(1, 1), margin);
    else show(WHOLE);
  }

  // The place that was under `from` comes to lie under `to`.
  function move(factor, from = [width / 2, height / 2], to = from) {
    const [u, v] = toMap(from), zoom = clamp(view.zoom * factor, 1, MOST_ZOOM);
    const perUnit = zoom * width / WIDTH;
    show({ x: u - (to[0] - width / 2) / perUnit, y: v - (to[1] - height / 2) / perUnit, zoom });
  }

  function pointOf({ clientX, clientY }) {
    const { left, top } = plot.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  function nodeAt(point) {
    const [u, v] = toMap(point), node = nearest([...drawn, ...alerted], u, v);
    return Math.hypot(x[node] - u, y[node] - v) * scale() <= REACH_PX ? node : undefined;
  }

  function hover([u, v]) {
    const node = nodeAt([u, v]);
    tip.hidden = node === undefined;
    if (tip.hidden) return;
    tip.replaceChildren(...describe(node));
    tip.style.left = `${u < width / 2 ? u + 14 : u - 14 - tip.offsetWidth}px`;
    tip.style.top = `${clamp(v - 14, 0, height - tip.offsetHeight)}px`;
  }

  const isBoxing = () => plot.classList.contains("boxing");
  const setBoxing = (isOn) => (byId("zoom-box").ariaPressed = plot.classList.toggle("boxing", isOn));
  const corners = (a, b) => [Math.min, Math.max].map((f) => [f(a[0], b[0]), f(a[1], b[1])]);
  let drag;
  plot.onpointerdown = (event) => {
    if (event.button) return;
    drag = event.isPrimary ? { start: pointOf(event), last: pointOf(event), hasMoved: false } : undefined;
    plot.setPointerCapture(event.pointerId);
  };
  plot.onpointermove = (event) => {
    const point = pointOf(event), isTouch = event.pointerType === "touch";
    if (!drag) return void (isTouch || hover(point));
    drag.hasMoved ||= Math.hypot(point[0] - drag.start[0], point[1] - drag.start[1]) > 5;
    if (!drag.hasMoved) return;
    if (isBoxing()) {
      const [[left, top], [right, bottom]] = corners(drag.start, point);
      box.style.cssText = `left:${left}px;top:${top}px;width:${right - left}px;height:${bottom - top}px`;
      [box.hidden, tip.hidden] = [false, true];
    } else if (!isTouch) move(1, drag.last, point);
    drag.last = point;
  };
  plot.onpointerup = (event) => {
    if (drag?.hasMoved && isBoxing()) {
      fit(...corners(drag.start, pointOf(event)).flatMap(toMap));
      setBoxing(false);
    } else if (drag && !drag.hasMoved) {
      const node = nodeAt(drag.start);
      if (node !== undefined) onPick(node);
    }
    plot.onpointercancel();
  };
  plot.onpointercancel = () => ([drag, box.hidden] = [undefined, true]);
  plot.onpointerleave = () => (tip.hidden = true);
  plot.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return void (tip.hidden = true);
    event.preventDefault();
    move(Math.exp(-clamp(event.deltaY, -60, 60) / 120), pointOf(event));
  }, { passive: false });

  let pinch;
  for (const type of ["touchstart", "touchmove"]) {
    plot.addEventListener(type, (event) => {
      if (event.touches.length !== 2) return;
      if (event.cancelable) event.preventDefault();
      const [[a, b], [c, d]] = Array.from(event.touches, pointOf);
      const now = { middle: [(a + c) / 2, (b + d) / 2], gap: Math.hypot(a - c, b - d) || 1 };
      if (type === "touchmove" && pinch) move(now.gap / pinch.gap, pinch.middle, now.middle);
      pinch = now;
    }, { passive: false });
  }

  const slide = (u, v) => () => move(1, [0, 0], [u * width / 5, v * height / 5]);
  const KEYS = {
    ArrowLeft: slide(1, 0), ArrowRight: slide(-1, 0), ArrowUp: slide(0, 1), ArrowDown: slide(0, -1),
    "+": () => move(STEP), "=": () => move(STEP), "-": () => move(1 / STEP), 0: () => show(WHOLE),
  };
  plot.addEventListener("keydown", (event) => {
    if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key]();
  });
  byId("zoom-in").onclick = KEYS["+"];
  byId("zoom-out").onclick = KEYS["-"];
  byId("whole").onclick = KEYS[0];
  byId("zoom-box").onclick = () => void setBoxing(!isBoxing());
  new ResizeObserver(() => plot.getBoundingClientRect().width === width || show()).observe(plot);

  return {
    redraw: () => show(),
    showWhole: () => show(WHOLE),
    showCluster: (cluster) => fitIslands((i) => facts.islands.labels[state.level][i] === cluster, 1.15),
    showNode: (node) => fitIslands((island) => island === homes[node], 2.5),
  };
}
