const { report, tracks, texts } = data;
const element = (id) => document.getElementById(id);
const time = (ns) => (ns < 1e3 ? `${Math.round(ns)} ns` : ns < 1e6 ? `${+(ns / 1e3).toFixed(2)} µs` : `${+(ns / 1e6).toFixed(5)} ms`);
const columns = [["predicted", report.predicted], ["measured", report.measured]].filter(([, times]) => times);
const [BLUE, RED, GREEN, GREY] = ["#6f9fd8", "#d9534f", "#3d9a5f", "#5b6775"];
for (const id of ["headline", "title", "confidence"]) element(id).textContent = data[id];
document.title = `${data.title}: Hadal profile`;

// Each list is a column's title and its parts.
function table(id, lists) {
  const maps = lists.map(([, parts]) => new Map(parts.map((part) => [part.name, part])));
  const add = (tag, cells) => {
    const row = element(id).insertRow();
    for (const text of cells) row.appendChild(document.createElement(tag)).textContent = text;
  };
  const cell = (part) => (part ? `${time(part.ns)} (${Math.round(100 * part.share)}%)` : "–");
  add("th", ["", ...lists.map(([title]) => title)]);
  const names = new Set(maps.flatMap((map) => [...map.keys()].slice(0, 200)));
  for (const name of names) add("td", [name, ...maps.map((map) => cell(map.get(name)))]);
}
table("causes", columns.map(([title, times]) => [title, times.critical_path.by_cause]));
table("busy", columns.map(([title, times]) => [title, times.busy]));
table("lines", [...columns.map(([title, times]) => [`critical path, ${title}`, times.critical_path.by_line]), ["all engines and queues", data.lines]]);

function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
  return pen;
}

// A track's slices are four numbers each: start, end, text, and whether it is critical.
const [LEFT, ROW] = [170, 22];
const canvas = element("timeline");
const whole = Math.max(1, ...tracks.map(({ slices }) => slices.at(-3) ?? 0));
const rows = tracks.flatMap((track, at) => (track.group === tracks[at - 1]?.group ? [track] : [{ heading: track.group }, track]));
for (const track of tracks) {
  const indices = Array.from({ length: track.slices.length / 4 }, (_, index) => 4 * index);
  track.critical = indices.filter((at) => track.slices[at + 3]).flatMap((at) => track.slices.slice(at, at + 4));
}
let [from, span] = [0, whole];
const scale = () => (canvas.clientWidth - LEFT) / span;
const timeAt = (event) => from + (event.offsetX - LEFT) / scale();

function firstEndingAfter(slices, when) {
  let [low, high] = [0, slices.length / 4];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (slices[4 * middle + 1] > when) high = middle;
    else low = middle + 1;
  }
  return 4 * low;
}

// It draws at most one slice for each pixel, so the time does not depend on their number.
function drawSlices(pen, slices, top, colour) {
  const pixels = scale();
  for (let at = firstEndingAfter(slices, from); at < slices.length && slices[at] < from + span; ) {
    const left = LEFT + Math.max(0, (slices[at] - from) * pixels);
    const width = Math.max(1, LEFT + Math.min(span, slices[at + 1] - from) * pixels - left);
    pen.fillStyle = colour;
    pen.fillRect(left, top + 2, width > 3 ? width - 1 : width, ROW - 6);
    if (width > 50) {
      pen.fillStyle = "#fff";
      pen.fillText(texts[slices[at + 2]].split(" ")[4], left + 4, top + ROW / 2 - 1, width - 8);
    }
    at = Math.max(at + 4, firstEndingAfter(slices, from + (left + width - LEFT) / pixels));
  }
}

function drawTimeline() {
  const pen = prepare(canvas, ROW * (rows.length + 1) + 4);
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(span / 8))).find((it) => it >= span / 8);
  for (let tick = Math.ceil(from / step) * step; tick <= from + span; tick += step) {
    const left = LEFT + (tick - from) * scale();
    pen.fillStyle = "#e8ebf0";
    pen.fillRect(left, 0, 1, canvas.clientHeight);
    pen.fillStyle = GREY;
    pen.fillText(time(tick), left + 4, ROW / 2);
  }
  rows.forEach((row, position) => {
    const top = ROW * (position + 1);
    pen.fillStyle = row.heading ? "#1d2733" : GREY;
    pen.fillText(row.heading ?? row.name, row.heading ? 6 : 16, top + ROW / 2, LEFT - 22);
    if (row.heading) return;
    drawSlices(pen, row.slices, top, BLUE);
    drawSlices(pen, row.critical, top, RED);
    pen.fillStyle = GREEN;
    for (const [start, end] of row.full ?? []) {
      const left = Math.max(start, from);
      if (end > left) pen.fillRect(LEFT + (left - from) * scale(), top + ROW - 3, (end - left) * scale(), 2);
    }
  });
}

function show(start, length) {
  span = Math.min(whole, Math.max(20, length));
  from = Math.min(whole - span, Math.max(0, start));
  drawTimeline();
}
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const [centre, factor] = [timeAt(event), Math.max(20 / span, Math.exp(event.deltaY / 300))];
  show(centre - (centre - from) * factor, span * factor);
}, { passive: false });
canvas.addEventListener("dblclick", () => show(0, whole));
canvas.addEventListener("pointermove", (event) => {
  if (event.buttons) return show(from - event.movementX / scale(), span);
  const slices = rows[Math.floor(event.offsetY / ROW) - 1]?.slices ?? [];
  const at = firstEndingAfter(slices, timeAt(event));
  const [start, end, text] = slices.slice(at, at + 3);
  const isOver = start <= timeAt(event) + 2 / scale();
  element("detail").textContent = isOver ? `${time(start)} + ${time(end - start)}: ${texts[text]}` : "";
});

function drawRoofline() {
  const { intensity, peak_tflops: peak, peak_gb_per_s: bandwidth, bound, least_ns } = report.roofline;
  const pen = prepare(element("roofline"), 200);
  const [width, ridge] = [element("roofline").clientWidth, (peak * 1e3) / bandwidth];
  const place = (value, low, high) => Math.min(1, Math.max(0, Math.log(value / low) / Math.log(high / low)));
  const x = (operations) => 44 + (width - 60) * place(operations, 1, 1e4);
  const y = (tflops) => 168 - 150 * place(tflops, bandwidth / 1e3, peak);
  pen.fillStyle = pen.strokeStyle = GREY;
  for (const tick of [1, 10, 100, 1000]) pen.fillText(tick, x(tick), 178);
  for (const tick of [1, 10, 100].filter((it) => it < peak * 0.8)) pen.fillText(tick, 14, y(tick));
  pen.fillText(`${Math.round(peak)} TFLOPS`, x(ridge), y(peak) - 9);
  pen.fillText("operations for each byte of HBM", 44, 193);
  pen.beginPath();
  for (const [operations, tflops] of [[1, 0], [ridge, peak], [1e4, peak]]) pen.lineTo(x(operations), y(tflops));
  pen.stroke();
  columns.forEach(([title, times], position) => {
    const [left, top] = [x(intensity ?? 1e4), y(times.tflops)];
    pen.fillStyle = [RED, GREEN][position];
    pen.fillRect(left - 3, top - 3, 7, 7);
    pen.fillText(`${title}, ${times.tflops.toFixed(1)}`, Math.min(left + 9, width - 90), top - 6 + 13 * position);
  });
  element("bound").textContent = `Bound by ${bound}, at which it would take ${time(least_ns)}.`;
}

const draw = () => (drawTimeline(), drawRoofline());
addEventListener("resize", draw);
draw();
