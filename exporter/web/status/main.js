// Ask the exporter again and again, and say so when it does not answer.

import { html, update } from "./dom.js";
import { sections } from "./node.js";
import { headline } from "./summary.js";
import { SIGNS, clock, zone } from "./words.js";

const PAUSE_MS = 2000;
const PATIENCE_MS = 5000;
const SILENCE = "The exporter is not answering.";
const REFUSALS = {
  401: "The exporter wants a password. Reload the page.",
  403: "The exporter, or a proxy before it, refuses this page.",
  429: "The exporter is limiting requests.",
};
// Not relative to the document: fetch refuses that where the address has a password in it.
const REPORT = new URL("api/v1/gpus", location.origin + location.pathname);

const [main, host, simulated, silence] = ["main", "#host", "#simulated", "#silence"].map((selector) =>
  document.querySelector(selector),
);
let answeredAt = null;

async function ask() {
  const response = await fetch(REPORT, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error("refused", { cause: response.status });
  // The node's clock, which the charts' times are from; this machine's may differ.
  const now = (Date.parse(response.headers.get("Date")) || Date.now()) / 1000;
  return { node: await response.json(), now };
}

function show({ node, now }) {
  const { level, text } = headline(node, now);
  const name = node.host ?? "nvml-exporter";
  answeredAt = now;
  document.title = `${SIGNS[level]} ${name}: ${text}`;
  update(host, [new Text(name)]);
  simulated.hidden = !node.simulated;
  silence.hidden = true;
  update(main, sections(node, now));
}

function showSilence(error) {
  const old = answeredAt ? ` What follows is from ${clock(answeredAt)} ${zone()} and may no longer be true.` : "";
  document.title = `? ${host.textContent}: no answer`;
  update(silence, [html("strong", REFUSALS[error.cause] ?? SILENCE), new Text(`${old} Still trying.`)]);
  silence.hidden = false;
}

async function refresh() {
  try {
    await ask().then(show, showSilence);
  } finally {
    setTimeout(refresh, PAUSE_MS);
  }
}

refresh();
