// The three plots, as SVG. Text from a recording is only ever set as textContent.

const MIN_HOLE_COLUMNS = 30;
const SPECTRUM_RANGE_DB = 60;

class Plot {
  constructor(svg) {
    svg.replaceChildren();
    this.svg = svg;
    ({ width: this.width, height: this.height } = svg.getBoundingClientRect());
    this.em = parseFloat(getComputedStyle(svg).fontSize);
  }

  add(tag, attributes, text) {
    const node = document.createElementNS(this.svg.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    if (text !== undefined) node.textContent = text;
    return this.svg.appendChild(node);
  }

  line(kind, x1, y1, x2, y2) {
    this.add("line", { class: kind, x1, y1, x2, y2 });
  }

  box(kind, x1, y1, x2, y2, more = {}) {
    const size = { width: Math.max(x2 - x1, 0), height: Math.max(y2 - y1, 0) };
    return this.add("rect", { class: kind, x: x1, y: y1, ...size, ...more });
  }

  path(kind, points) {
    const finite = points.filter((point) => point.every(Number.isFinite));
    const d = finite.map(([x, y], i) => `${i ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`);
    this.add("path", { class: kind, d: d.join("") });
  }

  text(text, x, y, anchor = "middle", kind = "") {
    this.add("text", { class: kind, x, y, dy: "0.35em", "text-anchor": anchor }, text);
  }

  note(text) {
    this.text(text, this.width / 2, this.height / 2, "middle", "note");
  }

  // Draws a grid with its numbers, and returns the two scales.
  axes(xs, ys, xUnit, yUnit) {
    const { em } = this;
    const [left, right, top, bottom] = [3.2 * em, this.width - 0.4 * em, 1.3 * em, this.height - 1.4 * em];
    const x = scale(xs, [left, right]);
    const y = scale(ys, [bottom, top]);
    for (const tick of ticks(xs, (right - left) / (3.5 * em))) {
      this.line("grid", x(tick), top, x(tick), bottom);
      if (x(tick) < right - 3.2 * em) this.text(tick, x(tick), bottom + 0.8 * em);
    }
    for (const tick of ticks(ys, (bottom - top) / (2.2 * em))) {
      this.line("grid", left, y(tick), right, y(tick));
      this.text(tick, left - 0.4 * em, y(tick), "end");
    }
    this.text(xUnit, right, bottom + 0.8 * em, "end");
    this.text(yUnit, 0, 0.5 * em, "start");
    return { x, y, left, right, top, bottom };
  }
}

const scale = ([a, b], [from, to]) => (value) => from + ((value - a) / (b - a || 1)) * (to - from);
const along = (outline) => outline.high.map((_, i) => outline.start + i * outline.step);
const shorten = (name) => (name.length > 14 ? `${name.slice(0, 13)}…` : name);

function ticks([low, high], most) {
  const rough = (high - low) / Math.max(most, 1);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count || 0 }, (_, i) => Number(((first + i) * step).toPrecision(10)));
}

export function duration(us) {
  return us < 1000 ? `${us.toFixed(0)} µs` : `${(us / 1000).toFixed(1)} ms`;
}

export function drawWaveform(svg, pulse, whole) {
  const plot = new Plot(svg);
  const outline = (!whole && pulse?.beginning) || pulse?.frame;
  if (!outline) return;
  if (!outline.high.length) return plot.note("The frame has no samples");
  const times = along(outline);
  const offset = pulse.offset ?? 0;
  const values = [...outline.low, ...outline.high].filter(Number.isFinite);
  const reach = 1.1 * Math.max(pulse.threshold ?? 0, ...values.map((v) => Math.abs(v - offset))) || 1;
  const { x, y, left, right, top, bottom } = plot.axes(
    [0, times.at(-1) + outline.step], [offset - reach, offset + reach], "µs", pulse.unit ?? "no unit",
  );
  const spans = { noise: pulse.noise_us && [0, pulse.noise_us], window: pulse.window_us };
  for (const [name, span] of Object.entries(spans)) {
    if (!span) continue;
    const [from, to] = span.map((us) => Math.min(x(us), right));
    if (name === "window") plot.box("span", from, top, to, bottom);
    plot.path("edge", [[from, top], [to, top]]);
    plot.text(name, (from + to) / 2, top - 0.6 * plot.em);
  }
  const edge = (levels) => levels.map((level, i) => [x(times[i]), y(level ?? NaN)]);
  plot.path("trace", [...edge(outline.high), ...edge(outline.low).reverse()]);
  if (pulse.threshold != null) {
    for (const level of [offset + pulse.threshold, offset - pulse.threshold]) {
      plot.line("threshold", left, y(level), right, y(level));
    }
    const text = `threshold ±${Number(pulse.threshold.toPrecision(2))}`;
    plot.text(text, left + 4, y(offset + pulse.threshold) - 0.7 * plot.em, "start", "gate");
  }
}

export function drawSpectrum(svg, pulse) {
  const plot = new Plot(svg);
  if (!pulse) return;
  if (!pulse.spectrum) return plot.note("No window");
  const { high } = pulse.spectrum;
  const khz = along(pulse.spectrum);
  const peak = Math.max(...high) || 1;
  const { x, y, left, right, top, bottom } = plot.axes(
    [khz[0], khz.at(-1)], [-SPECTRUM_RANGE_DB, 0], "kHz", "dB",
  );
  const decibels = (magnitude) => Math.max(20 * Math.log10(magnitude / peak), -SPECTRUM_RANGE_DB);
  const points = high.map((magnitude, i) => [x(khz[i]), y(decibels(magnitude))]);
  plot.path("under", [[left, bottom], ...points, [right, bottom]]);
  plot.path("line", points);
  const peakKhz = khz[high.indexOf(peak)] ?? 0;
  plot.text(`peak at ${Number(peakKhz.toPrecision(3))} kHz`, right, top - 0.6 * plot.em, "end");
}

// A column for each pulse: its probabilities and label, the stop score, the permit, the latency.
export function drawHole(svg, pulse, settings) {
  const plot = new Plot(svg);
  if (!pulse) return;
  const { em } = plot;
  const { hole } = pulse;
  const labels = hole.map((item) => item.label).filter((label) => label != null);
  const names = [...new Set([...(settings?.classes ?? []), ...labels])];
  const [left, right, bottom] = [7 * em, plot.width - 0.2 * em, plot.height - 1.4 * em];
  const pitch = (right - left) / Math.max(hole.length, MIN_HOLE_COLUMNS);
  const gap = pitch > 5 ? 0.6 : 0;
  const columns = hole.map((item, i) => ({
    ...item, ...item.decision, pulse: item.pulse, from: left + i * pitch, to: left + (i + 1) * pitch,
  }));
  const title = (text, y, kind) => plot.text(text, left - 0.6 * em, y, "end", kind);

  const scored = settings?.threshold != null;
  const rowHeight = Math.min((scored ? 1.3 : 2.4) * em, ((scored ? 0.42 : 0.75) * bottom) / names.length);
  names.forEach((name, row) => {
    const [y1, y2] = [row * rowHeight + 1, (row + 1) * rowHeight];
    title(shorten(name), (y1 + y2) / 2, settings?.allow.includes(name) ? "strong" : "");
    for (const { from, to, probabilities, label } of columns) {
      const share = settings ? probabilities?.[name] ?? 0 : Number(label === name);
      plot.box("cell", from + gap, y1, to - gap, y2, { opacity: 0.05 + 0.85 * (share || 0) });
      if (settings && label === name) plot.line("labelled", from, y2 - 1, to, y2 - 1);
    }
  });
  if (!names.length) plot.note("These pulses have no labels");

  const latencyTop = bottom - 1.7 * em;
  if (scored) {
    const permitY = latencyTop - 0.9 * em;
    drawScore(plot, columns, settings.threshold, [left, right], [permitY - em, names.length * rowHeight + 0.7 * em]);
    title("permit", permitY);
    for (const { from, to, permit } of columns) {
      const [middle, half] = [(from + to) / 2, Math.min(0.3 * pitch, 0.3 * em)];
      if (permit) plot.box("granted", from, permitY - 2, to, permitY + 2);
      for (const slope of permit === false ? [half, -half] : []) {
        plot.line("withheld", middle - half, permitY - slope, middle + half, permitY + slope);
      }
    }
  }
  if (settings) {
    const slowest = Math.max(1, ...columns.map((column) => column.latency_us ?? 0));
    const y = scale([0, slowest], [bottom, latencyTop]);
    title("latency", latencyTop + 0.4 * em);
    title(`≤ ${duration(slowest)}`, latencyTop + 1.3 * em);
    for (const { from, to, latency_us } of columns) {
      plot.box("latency", from + gap, Math.min(y(latency_us ?? 0), bottom - 1), to - gap, bottom);
    }
  }

  const every = [1, 2, 5, 10, 20, 50, 100].find((step) => step * pitch > 3.5 * em) ?? 100;
  title("pulse", bottom + 0.8 * em);
  for (const { id, from, to, pulse: number } of columns) {
    if (number % every === 0) plot.text(number, (from + to) / 2, bottom + 0.8 * em);
    plot.box(id === pulse.id ? "pick chosen" : "pick", from, 1, to, bottom, { "data-id": id });
  }
}

function drawScore(plot, columns, threshold, [left, right], [bottom, top]) {
  // Past the threshold only the crossing matters, so the scale ends soon above it.
  const ceiling = 1.6 * threshold || 1;
  const y = scale([0, ceiling], [bottom, top]);
  plot.text("stop score", left - 0.6 * plot.em, (top + bottom) / 2, "end");
  plot.line("grid", left, bottom, right, bottom);
  plot.line("threshold", left, y(threshold), right, y(threshold));
  plot.text(`stop above ${threshold.toFixed(1)}`, left + 4, y(threshold) - 0.7 * plot.em, "start", "gate");
  const level = (score) => y(Math.min(score ?? NaN, ceiling));
  plot.path("score", columns.map(({ from, to, stop_score }) => [(from + to) / 2, level(stop_score)]));
}
