// How values, times, levels and names are written.

import { html } from "./dom.js";

export const SIGNS = { pass: "✓", warn: "▲", fail: "✕", info: "•" };
const ACTIONS = {
  restart_app: "Restart the job",
  restart_fabric_manager: "Restart the fabric manager",
  reset_gpu: "Reset the GPU",
  reboot_node: "Reboot the node",
  contact_support: "Contact support",
};

export const percent = (ratio) => `${Math.round(ratio * 100)}%`;
const inGib = (bytes) => (bytes / 2 ** 30).toFixed(bytes < 100 * 2 ** 30 ? 1 : 0);
export const gib = (bytes) => `${inGib(bytes)} GiB`;
export const gibOf = (used, total) => (total ? `${inGib(used)} of ${gib(total)}` : gib(used));
export const spaced = (code) => code.replaceAll("_", " ");
/** The exporter writes times in UTC, and the page in the browser's zone. */
export const localized = (text) =>
  text.replace(/(\d{4}-\d\d-\d\d) ([\d:]{8}) UTC/g, (_, day, time) => clock(Date.parse(`${day}T${time}Z`) / 1000));
export const sentence = (text) =>
  text && localized(text).replace(/^[a-z](?=[a-z]*\b)/, (first) => first.toUpperCase()).replace(/\.?$/, ".");
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const dotted = (...facts) => facts.filter(Boolean).join(" · ");
export const unique = (texts) => [...new Set(texts)];
export const badge = (level, text) => html(`span.badge.${level}`, `${SIGNS[level]} ${text}`);
export const action = (code) => code in ACTIONS && html("strong.action", ACTIONS[code]);

/** A missing GPU may have no number and no address, and then stands for all that have neither. */
export function namesOf(gpus) {
  const known = unique(gpus.map((each) => each.gpu ?? each.pci_bus_id).filter((name) => name !== null));
  const nameless = gpus.find((each) => (each.gpu ?? each.pci_bus_id) === null)?.stands_for;
  const names = [known.length && `GPU ${known.join(", ")}`, nameless && counted(nameless, "unidentified GPU")];
  return names.filter(Boolean).join(" and ");
}

/** Advice puts commands in backticks. Only the exporter's own words may come here. */
export const withCommands = (text) =>
  text.split("`").map((part, index) => (index % 2 ? html("code", part) : part));

/** The items that have equal keys, in lists, in the order of each key's first item. */
export function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item]);
  return [...groups.values()];
}

export function clock(seconds) {
  const time = new Date(seconds * 1000);
  const today = time.toDateString() === new Date().toDateString();
  return time.toLocaleString([], { timeStyle: "medium", hourCycle: "h23", dateStyle: today ? undefined : "medium" });
}

/** The browser's time zone, which `clock` writes in. */
export const zone = () =>
  new Intl.DateTimeFormat([], { timeZoneName: "short" }).formatToParts().find(({ type }) => type === "timeZoneName")
    .value;

export function duration(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}
