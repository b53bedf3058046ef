// Small charts on scales that a node's GPUs share, so that the odd one stands out.

import { html, svg } from "./dom.js";
import { gib, percent } from "./words.js";

const WIDTH = 100;
const HEIGHT = 30;
const QUANTITIES = [
  { key: "utilization_ratio", name: "Use", write: percent, leastTop: 1 },
  { key: "memory_used_bytes", name: "Memory", write: gib, leastTop: 1, total: "memory_total_bytes" },
  { key: "power_watts", name: "Power", write: (watts) => `${Math.round(watts)} W`, leastTop: 50 },
  { key: "temperature_celsius", name: "Temp", write: (degrees) => `${degrees} °C`, leastTop: 100 },
];

export function scalesOf(gpus, now) {
  const times = gpus.map((gpu) => gpu.chart.time).filter((time) => time.length);
  const steps = times.flatMap((time) => time.slice(1).map((t, index) => t - time[index]));
  const step = steps.sort((a, b) => a - b)[steps.length >> 1] ?? 1;
  const highest = ({ key, leastTop, total }) =>
    Math.max(leastTop, ...gpus.flatMap((gpu) => [...gpu.chart[key], gpu.readings[total] ?? 0]));
  // Until a few readings show the interval, the span grows to keep the first one in sight.
  const ages = gpus.filter((gpu) => gpu.state === "ok").map((gpu) => now - (gpu.chart.time.at(-1) ?? now));
  return {
    step,
    end: Math.max(now, ...times.map((time) => time.at(-1))),
    span: Math.max(step * Math.max(20, ...times.map((time) => time.length)), 2 * Math.max(...ages)),
    tops: Object.fromEntries(QUANTITIES.map((quantity) => [quantity.key, highest(quantity)])),
  };
}

/** Runs of points. One ends where a value is absent, and where the GPU gave no reading at all. */
function runs(times, values, { step, end, span }) {
  const found = [];
  times.forEach((time, index) => {
    if (values[index] === null || time < end - span) return;
    const joined = found.length && values[index - 1] !== null && time - times[index - 1] < 2.5 * step;
    if (!joined) found.push([]);
    found.at(-1).push([time, values[index]]);
  });
  return found;
}

/** A working GPU that lacks a value must not look like a sick one. */
function whyAbsent(gpu, key) {
  if (key === "utilization_ratio" && gpu.instances.length) return "per MIG";
  if (["released", "passthrough", "unwatched"].includes(gpu.state)) return "not read";
  return gpu.checks.reachable?.level === "pass" && gpu.verdict.level === "pass" && !gpu.slow ? "not given" : "no value";
}

function chart(gpu, { key, name, write, total }, scales) {
  const value = gpu.readings[key];
  const top = gpu.readings[total] || scales.tops[key];
  const x = (time) => (WIDTH * (1 - (scales.end - time) / scales.span)).toFixed(1);
  const y = (level) => (HEIGHT * (1 - level / top)).toFixed(1);
  const shapes = runs(gpu.chart.time, gpu.chart[key], scales).map((run) => {
    const line = `M${run.map(([time, level]) => `${x(time)},${y(level)}`).join("L")}h0`;
    return [
      svg("path", { class: "area", d: `${line}V${HEIGHT}H${x(run[0][0])}Z` }),
      svg("path", { class: "line", d: line }),
    ];
  });
  return html(
    `figure.${key}`,
    html("figcaption", html("span", name), value === null ? html("i", whyAbsent(gpu, key)) : html("b", write(value))),
    html("small", gpu.readings[total] && `of ${write(top)}`),
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" },
      svg("title", {}, `${name}, from 0 to ${write(top)}`),
      shapes,
    ),
  );
}

export const charts = (gpu, scales) => QUANTITIES.map((quantity) => chart(gpu, quantity, scales));
