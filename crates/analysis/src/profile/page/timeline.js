
// The timeline and the maps of memory, which share one axis of time.
const LOOKS = [["sequencer", "#a3aebb"], ["matmul", "#3b78c4"], ["weights", "#93bbea"], ["transpose", "#9b6bd0"],
  ["arithmetic", "#2a9d9a"], ["transfer", "#d9a036"], ["reload or spill", "#a8622c"], ["collective", "#d667a5"]];
const [LEFT, ROW] = [150, 22];
const { lanes, memories } = data;
const [plots, tip] = [element("plots"), element("tip")];
const tints = data.labels.map((_, label) => `hsl(${(210 + label * 137.5) % 360} 52% ${[62, 72, 54][label % 3]}%)`);
const mapHeight = (map) => (map.name.endsWith("SBUF") ? 190 : 100);

// From here on a slice is its start, end, instruction and look; and a stretch is its start and end.
for (const lane of lanes) {
  const { slices } = lane;
  for (let at = 0; at < slices.length; at += 4) {
    slices[at] += slices[at - 3] ?? 0;
    slices[at + 1] += slices[at];
  }
  Object.assign(lane, { critical: lane.critical.flat(), full: lane.full.flat(), picked: null });
}
// A map leaves out the addresses that no tile ever has. `below` counts the bytes that it shows before each block.
const BLOCK = 32;
for (const map of memories) {
  const changes = new Int32Array(map.size / BLOCK + 2);
  for (let at = 0; at < map.tiles.length; at += 5) {
    changes[Math.floor(map.tiles[at + 2] / BLOCK)]++;
    changes[Math.ceil(map.tiles[at + 3] / BLOCK)]--;
  }
  let [tiles, used] = [0, 0];
  const below = changes.map((change) => ((tiles += change) ? (used += BLOCK) - BLOCK : used));
  Object.assign(map, { used, place: (byte) => (below[Math.floor(byte / BLOCK)] + (byte % BLOCK)) * ((mapHeight(map) - 12) / used) });
}
const rows = lanes.flatMap((lane, at) => (lane.group === lanes[at - 1]?.group ? [lane] : [{ heading: lane.group }, lane]));
const whole = Math.max(1, ...lanes.map(({ slices }) => slices.at(-3) ?? 0));
let [from, span] = [0, whole];
const scale = () => (plots.clientWidth - LEFT - 8) / span;
const timeAt = (event) => from + (event.offsetX - LEFT) / scale();

function firstEndingAfter(list, stride, when) {
  let [low, high] = [0, list.length / stride];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (list[stride * middle + 1] > when) high = middle;
    else low = middle + 1;
  }
  return stride * low;
}

// It visits at most one entry for each pixel, so the time does not depend on their number.
function eachVisible(list, stride, visit) {
  const pixels = scale();
  for (let at = firstEndingAfter(list, stride, from); at < list.length && list[at] < from + span; ) {
    const left = Math.max(0, (list[at] - from) * pixels);
    const width = Math.max(1, Math.min(span, list[at + 1] - from) * pixels - left);
    visit(at, LEFT + left, width);
    at = Math.max(at + stride, firstEndingAfter(list, stride, from + (left + width) / pixels));
  }
}

function drawSlices(pen, slices, top) {
  eachVisible(slices, 4, (at, left, width) => {
    pen.fillStyle = LOOKS[slices[at + 3]][1];
    pen.fillRect(left, top + 3, width > 3 ? width - 1 : width, ROW - 8);
    const name = width > 30 && data.words[data.instructions[slices[at + 2]]?.[2]];
    pen.fillStyle = "#fff";
    if (name && pen.measureText(name).width < width - 8) pen.fillText(name, left + 4, top + ROW / 2);
  });
}

function drawGrid(pen, height, isLabelled) {
  const wanted = 110 / scale();
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(wanted))).find((it) => it >= wanted);
  for (let tick = Math.ceil(from / step) * step; tick <= from + span; tick += step) {
    const left = LEFT + (tick - from) * scale();
    pen.fillStyle = colour("rule");
    pen.fillRect(left, 0, 1, height);
    pen.fillStyle = colour("dim");
    if (isLabelled) pen.fillText(time(tick, 9), left + 4, ROW / 2);
  }
}

function drawTimeline() {
  const height = ROW * (rows.length + 1) + 4;
  const pen = prepare(element("timeline"), height);
  drawGrid(pen, height, true);
  rows.forEach((row, position) => {
    const top = ROW * (position + 1);
    pen.fillStyle = colour(row.heading ? "ink" : "dim");
    pen.fillText(row.heading ?? row.name, row.heading ? 8 : 18, top + ROW / 2, row.heading ? undefined : LEFT - 24);
    if (row.heading) return;
    pen.globalAlpha = row.picked ? 0.18 : 1;
    drawSlices(pen, row.slices, top);
    pen.globalAlpha = 1;
    drawSlices(pen, row.picked ?? [], top);
    for (const [list, hue, offset, thickness] of [[row.critical, "red", ROW - 4, 3], [row.full, "green", 0, 2]]) {
      pen.fillStyle = colour(hue);
      eachVisible(list, 2, (_, left, width) => pen.fillRect(left, top + offset, width, thickness));
    }
  });
}

function drawMap(pen, { name, size: capacity, tiles, used, place }, top, height) {
  const pixels = scale();
  pen.fillStyle = colour("rule");
  pen.fillRect(0, top, plots.clientWidth, 1);
  pen.fillStyle = colour("ink");
  pen.fillText(name, 8, top + 14);
  pen.fillStyle = colour("dim");
  pen.fillText(`${size(used)} of ${size(capacity)}`, 18, top + 30);
  // Each row of pixels knows how far it is painted, so that tiles which would hide one another cost nothing.
  const [painted, labelled] = [new Int32Array(height).fill(-1), []];
  let inUse = null;
  for (let at = 0; at < tiles.length && tiles[at] < from + span; at += 5) {
    if (tiles[at + 1] < from) continue;
    const left = Math.max(0, (tiles[at] - from) * pixels);
    const right = Math.min(span, tiles[at + 1] - from) * pixels;
    const y = place(tiles[at + 2]);
    const depth = Math.max(1, place(tiles[at + 3]) - y);
    const width = Math.max(2, right - left);
    if (painted[y | 0] >= right && (depth < 2 || width <= 2)) continue;
    painted[y | 0] = Math.ceil(left + width);
    if (inUse !== tiles[at + 4]) pen.fillStyle = tints[(inUse = tiles[at + 4])];
    pen.fillRect(LEFT + left, top + 6 + y, width > 4 ? width - 1 : width, depth > 3 ? depth - 0.5 : depth);
    if (width > 24 && depth >= 9) labelled.push([data.labels[tiles[at + 4]], LEFT + left + 3, top + 6.5 + y + depth / 2, width]);
  }
  pen.fillStyle = "#10161d";
  const ends = new Map();
  for (const [label, left, middle, width] of labelled) {
    const needed = pen.measureText(label).width + 6;
    if (needed > width || ends.get(middle >> 3) > left) continue;
    pen.fillText(label, left, middle);
    ends.set(middle >> 3, left + needed);
  }
}

function drawMemories() {
  const height = memories.reduce((sum, map) => sum + mapHeight(map), 0);
  const pen = prepare(element("memory"), height);
  drawGrid(pen, height, false);
  memories.reduce((top, map) => (drawMap(pen, map, top, mapHeight(map)), top + mapHeight(map)), 0);
}

function showLegends() {
  const entry = (name, properties) => styled(make("span", "", name), properties);
  const used = new Set(lanes.flatMap(({ slices }) => [...new Set(slices.filter((_, at) => at % 4 === 3))]));
  element("looks").append(entry("critical path", { colour: "var(--red)", height: "3px" }));
  if (lanes.some((lane) => lane.full.length)) element("looks").append(entry("PE at its full rate", { colour: "var(--green)", height: "3px" }));
  element("looks").append(...LOOKS.filter((_, at) => used.has(at)).map(([name, colour]) => entry(name, { colour })));
  const areas = data.labels.map((name, label) => ({ name, label, area: 0 }));
  for (const { tiles, used } of memories) {
    for (let at = 0; at < tiles.length; at += 5) areas[tiles[at + 4]].area += ((tiles[at + 1] - tiles[at]) * (tiles[at + 3] - tiles[at + 2])) / used;
  }
  const largest = areas.sort((one, other) => other.area - one.area).slice(0, 16);
  element("tiles").append(...largest.map(({ name, label }) => entry(name, { colour: tints[label] })));
}

function pickOut(lines) {
  const isPicked = data.origins.map((name) => lines?.has(name));
  for (const lane of lanes) lane.picked = lines && lane.slices.filter((_, at) => isPicked[data.instructions[lane.slices[at - (at % 4) + 2]]?.[0]]);
  drawTimeline();
}

let isDue = false;
function show(start, length) {
  span = Math.min(whole, Math.max(20, length));
  from = Math.min(whole - span, Math.max(0, start));
  if (!isDue) requestAnimationFrame(() => ((isDue = false), drawTimeline(), drawMemories()));
  isDue = true;
}
function zoom(centre, wanted) {
  const factor = Math.max(20 / span, wanted);
  show(centre - (centre - from) * factor, span * factor);
}

function describeSlice(event) {
  const slices = rows[Math.floor(event.offsetY / ROW) - 1]?.slices ?? [];
  const at = firstEndingAfter(slices, 4, timeAt(event));
  const [start, end, instruction, look] = slices.slice(at, at + 4);
  if (!(start <= timeAt(event) + 2 / scale())) return "";
  const when = `${time(end - start)}, from ${time(start, 7)}`;
  if (!data.instructions[instruction]) return `${LOOKS[look][0]}\n${when}`;
  const [origin, index, ...words] = data.instructions[instruction];
  return `#${index} ${words.map((word) => data.words[word]).join(" ")}\n${data.origins[origin]}\n${when}`;
}

function describeTile(event) {
  let y = event.offsetY;
  const map = memories.find((it) => (y -= mapHeight(it)) < 0);
  if (!map) return "";
  const [{ tiles, place }, when, level, leeway] = [map, timeAt(event), y + mapHeight(map) - 6, 1 / scale()];
  for (let at = tiles.length - 5; at >= 0; at -= 5) {
    if (tiles[at] > when + leeway || tiles[at + 1] < when - leeway) continue;
    const [start, end, low, high, label] = tiles.slice(at, at + 5);
    if (level < place(low) - 0.5 || level > place(high) + 0.5) continue;
    return `${data.labels[label]}\n${size(high - low)} of each partition, at 0x${low.toString(16)}\nlive for ${time(end - start)}, from ${time(start, 7)}`;
  }
  return "";
}

plots.addEventListener("wheel", (event) => {
  // Until it is clicked, the wheel scrolls the page.
  if (document.activeElement !== plots && !event.ctrlKey) return;
  event.preventDefault();
  zoom(timeAt(event), Math.exp(event.deltaY / 300));
}, { passive: false });
plots.addEventListener("keydown", (event) => {
  const [factor, shift] = [{ "+": 0.5, "=": 0.5, "-": 2 }[event.key], { ArrowLeft: -0.2, ArrowRight: 0.2 }[event.key]];
  if (factor && !event.ctrlKey && !event.metaKey) zoom(from + span / 2, factor);
  if (shift) show(from + shift * span, span);
});
plots.addEventListener("dblclick", () => show(0, whole));
plots.addEventListener("pointerleave", () => (tip.hidden = true));
plots.addEventListener("pointermove", (event) => {
  if (event.buttons) show(from - event.movementX / scale(), span);
  const isOver = !event.buttons && event.offsetX >= LEFT;
  tip.textContent = isOver ? (event.target.id === "memory" ? describeTile : describeSlice)(event) : "";
  tip.hidden = !tip.textContent;
  tip.style.left = "0";
  Object.assign(tip.style, { left: `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24))}px`, top: `${event.clientY + 16}px` });
});

const draw = () => (drawTimeline(), drawMemories(), drawRoofline());
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
showLegends();
draw();
