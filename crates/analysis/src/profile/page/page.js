"use strict";
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const { report } = data;
const figures = report.figures ?? { lines: [], tensors: [] };
const columns = [["predicted", report.predicted], ["measured", report.measured]].filter(([, times]) => times);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const digits = (value, count) => +value.toPrecision(count);
const time = (ns, count = 3) => (ns < 1e3 ? `${Math.round(ns)} ns` : ns < 1e6 ? `${digits(ns / 1e3, count)} µs` : `${digits(ns / 1e6, count)} ms`);
const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
function size(bytes) {
  const unit = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${digits(bytes / 1024 ** unit, unit ? 3 : 4)} ${["B", "KiB", "MiB", "GiB"][unit]}`;
}

// Every text reaches the page through here, as a text node.
function make(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}
function styled(node, properties) {
  for (const [name, value] of Object.entries(properties)) node.style.setProperty(`--${name}`, value);
  return node;
}
const cell = (text, className = "") => make("td", className, text);
const heading = (...cells) => make("tr", "", ...cells.map((text, at) => make("th", at ? "" : "name", text)));
function bar(ns, hue, whole = report.predicted.time_ns) {
  const share = `${Math.min(100, (100 * ns) / whole)}%`;
  // A line can keep several engines busy at once.
  const text = ns > whole ? time(ns) : `${time(ns)} · ${percent(ns / whole)}`;
  return ns ? styled(cell(text, "bar"), { share, colour: `var(--${hue})` }) : cell("");
}

// Choosing an item of advice or a line picks its lines out, here and in the timeline.
const rowsByLine = new Map();
let chosen = null;
function choose(node, lines) {
  for (const earlier of document.querySelectorAll(".chosen")) earlier.classList.remove("chosen");
  chosen = chosen === node ? null : node;
  const rows = chosen ? lines.flatMap((line) => rowsByLine.get(line) ?? []) : [];
  for (const it of [chosen ?? [], rows].flat()) it.classList.add("chosen");
  if (rows[0] && rows[0] !== node) reveal(rows[0]);
  pickOut(chosen && lines.length ? new Set(lines) : null);
}
const reveal = (row) => (row.closest(".scrolls").scrollTop = row.offsetTop - 200);

function showHeader() {
  document.title = `${data.title}: Hadal profile`;
  for (const id of ["headline", "title", "remark"]) element(id).textContent = data[id];
  element("confidence").append(...data.confidence.map((text) => make("p", "", text)));
  const totals = [
    ["PE, of its peak", report.predicted.pe_share_of_peak],
    ["DMA, of its peak", report.predicted.dma_share_of_peak],
    ["Tile fill", figures.tile_fill],
    ["Transposes on PE", figures.transpose_share],
    ["Exposed collectives", report.ranks && Math.max(...report.ranks.map((it) => it.exposed_ns / Math.max(1, it.time_ns)))],
    ["SBUF needed", report.sbuf.peak / report.sbuf.size],
  ].filter(([, share]) => share != null);
  element("totals").append(...totals.map(([name, share]) => make("div", "", make("dt", "", name), make("dd", "", percent(share)))));
}

function showAdvice() {
  element("advice-part").hidden = !report.advice;
  if (report.advice?.length === 0) element("advice").append(make("li", "note", "None of the changes that Hadal tries would save 2% of the time."));
  for (const { kind, message, saves_ns, lines } of report.advice ?? []) {
    const share = saves_ns / report.estimated_ns;
    const button = make("button", "",
      make("span", "saving", `saves ${time(saves_ns)} · ${percent(share)}`),
      make("b", "", kind),
      styled(make("span", "gauge"), { share: `${100 * share}%` }),
      make("span", "", ...message.split("`").map((part, at) => (at % 2 ? make("code", "", part) : part))));
    button.onclick = () => choose(button, lines);
    element("advice").append(make("li", "", button));
  }
}

function facts(line) {
  const kinds = (report.advice ?? []).filter((item) => item.lines.includes(line.name)).map((item) => make("b", "", item.kind));
  const texts = [
    line.transfers && `${line.transfers} × ${size(line.mean_transfer_bytes)} in runs of ${size(line.mean_run_bytes)}`,
    line.reloaded_bytes && `${size(line.reloaded_bytes)} reloaded`,
    line.spilled_bytes && `${size(line.spilled_bytes)} spilled`,
    line.tile_fill != null && `tile fill ${percent(line.tile_fill)}`,
    line.transpose_share && `transposes ${percent(line.transpose_share)}`,
  ];
  return make("td", "facts", ...kinds, texts.filter(Boolean).join(", "));
}

// Each entry is a line's number, its text and its figures.
function listing(entries) {
  const table = make("table", "", make("tr", "", ...["critical path", "busy", "", "", ""].map((text) => make("th", "", text))));
  for (const [number, text, line] of entries) {
    const times = [bar(line?.critical_ns, "red"), bar(line?.busy_ns, "blue")];
    const row = make("tr", line ? "timed" : "", ...times, cell(number, "number"), cell(text, "name code"), line ? facts(line) : cell(""));
    if (line) rowsByLine.set(line.name, row);
    if (line) row.onclick = () => choose(row, [line.name]);
    table.append(row);
  }
  return make("div", "scrolls", table);
}

function showSource() {
  const [byName, part] = [new Map(figures.lines.map((line) => [line.name, line])), element("source")];
  for (const { name, lines } of data.files.filter((file) => file.lines)) {
    const entries = lines.flatMap(([number, text], at) => {
      const gap = number === (lines[at - 1]?.[0] ?? 0) + 1 ? [] : [["⋯", ""]];
      return [...gap, [number, text, byName.get(`${name}:${number}`)]];
    });
    part.append(make("h3", "code", name), listing(entries));
  }
  if (rowsByLine.has(figures.lines[0]?.name)) reveal(rowsByLine.get(figures.lines[0].name));
  const missing = data.files.filter((file) => !file.lines).map((file) => file.name);
  if (missing.length) element("remark").append(` The text of ${missing.join(", ")} is not shown. If it is yours, give its folder with --source.`);
  const others = figures.lines.filter((line) => !rowsByLine.has(line.name)).slice(0, 200);
  if (others.length && rowsByLine.size) part.append(make("h3", "", "Elsewhere"));
  if (others.length) part.append(listing(others.map((line) => ["", line.name, line])));
}

function showTables() {
  const bytes = (count) => (count ? size(count) : "–");
  element("ranks-part").hidden = !report.ranks;
  element("ranks").append(
    heading("", "time", "in collectives", "not overlapped", "waiting for others"),
    ...(report.ranks ?? []).map((it) => {
      const name = it.rank === report.rank ? `rank ${it.rank}, which the rest of this page describes` : `rank ${it.rank}`;
      const parts = [[it.communication_ns, "blue"], [it.exposed_ns, "red"], [it.waiting_ns, "red"]];
      return make("tr", "", cell(name, "name"), cell(time(it.time_ns)), ...parts.map(([ns, hue]) => bar(ns, hue, it.time_ns)));
    }));
  element("tensors-part").hidden = !figures.tensors.length;
  element("tensors").append(
    heading("tensor", "read", "written", "transfers", "mean size", "mean run", "times loaded", "reloaded", "spilled"),
    ...figures.tensors.slice(0, 200).map((it) => {
      const moved = [bytes(it.read_bytes), bytes(it.written_bytes), it.transfers, bytes(it.mean_transfer_bytes), bytes(it.mean_run_bytes)];
      const wasted = [it.times_loaded == null ? "–" : digits(it.times_loaded, 3), bytes(it.reloaded_bytes), bytes(it.spilled_bytes)];
      return make("tr", "", cell(it.name, "name"), ...[...moved, ...wasted].map((text) => cell(text)));
    }));
  for (const [id, hue, parts] of [["causes", "red", (times) => times.critical_path.by_cause], ["busy", "blue", (times) => times.busy]]) {
    const own = (times, name) => bar(parts(times).find((part) => part.name === name)?.ns, hue, times.time_ns);
    const names = new Set(columns.flatMap(([, times]) => parts(times).slice(0, 12).map((part) => part.name)));
    element(id).append(heading("", ...columns.map(([title]) => title)));
    for (const name of names) element(id).append(make("tr", "", cell(name, "name"), ...columns.map(([, times]) => own(times, name))));
  }
}

function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
}

function drawRoofline() {
  const { intensity, peak_tflops: peak, peak_gb_per_s: bandwidth, bound, least_ns } = report.roofline;
  const pen = prepare(element("roofline"), 200);
  const [width, ridge] = [element("roofline").clientWidth, (peak * 1e3) / bandwidth];
  const place = (value, low, high) => Math.min(1, Math.max(0, Math.log(value / low) / Math.log(high / low)));
  const x = (operations) => 44 + (width - 60) * place(operations, 1, 1e4);
  const y = (tflops) => 168 - 150 * place(tflops, bandwidth / 1e3, peak);
  pen.fillStyle = pen.strokeStyle = colour("dim");
  for (const tick of [1, 10, 100, 1000]) pen.fillText(tick, x(tick), 178);
  for (const tick of [1, 10, 100].filter((it) => it < peak * 0.8)) pen.fillText(tick, 14, y(tick));
  pen.fillText(`${Math.round(peak)} TFLOPS`, x(ridge), y(peak) - 9);
  pen.fillText("operations for each byte of HBM", 44, 193);
  pen.beginPath();
  for (const [operations, tflops] of [[1, 0], [ridge, peak], [1e4, peak]]) pen.lineTo(x(operations), y(tflops));
  pen.stroke();
  columns.forEach(([title, times], position) => {
    const [left, top] = [x(intensity ?? 1e4), y(times.tflops)];
    pen.fillStyle = colour(["red", "green"][position]);
    pen.fillRect(left - 3, top - 3, 7, 7);
    pen.fillText(`${title}, ${times.tflops.toFixed(1)}`, Math.min(left + 9, width - 90), top - 6 + 13 * position);
  });
  element("bound").textContent = `Bound by ${bound}, at which it would take ${time(least_ns)}.`;
}

showHeader();
showAdvice();
showSource();
showTables();
