// One GPU's card.

import { charts } from "./charts.js";
import { html } from "./dom.js";
import { isInUse, ownerList, ownerName, ownersOf } from "./owners.js";
import {
  action, badge, clock, counted, dotted, duration, gibOf, localized, namesOf, percent, sentence, spaced,
  withCommands,
} from "./words.js";

const VERDICTS = { pass: "healthy", warn: "warning", fail: "failing" };
const XID_LEVELS = { critical: "fail", warning: "warn" };
const xidLevel = (xid) => (!xid.jobs_own && XID_LEVELS[xid.severity]) || "info";

/** A GPU that is not being read is never shown as healthy. */
export function levelOf({ verdict, state }) {
  return verdict && (verdict.level !== "pass" || state === "ok") ? verdict.level : "info";
}

function status(gpu, level, now) {
  if (gpu.state !== "ok") return `${spaced(gpu.state)} for ${duration(now - gpu.state_since)}`;
  return level === "warn" && gpu.checks.slow?.level === "warn" ? "slow" : (VERDICTS[level] ?? "ok");
}

/** In short: the badge has the state, and the details have its evidence. */
function trouble(gpu) {
  const { reachable, ...others } = gpu.checks;
  const silent = Object.values(gpu.readings).every((value) => value === null);
  const notes = [
    !reachable && sentence(gpu.detail),
    ...Object.values(others).map((check) => sentence(check.message)),
    silent && gpu.last_success && `Last answered at ${clock(gpu.last_success)}.`,
    gpu.waiting.length > 0 && `Not yet judged: ${gpu.waiting.map(spaced).join(", ")}.`,
    gpu.slow && "The driver is slow to answer, so some values may be withheld.",
    gpu.allocatable === false && "The kubelet does not offer it to pods.",
  ];
  const parts = [action(gpu.verdict?.action), ...notes.map((note) => note && html("p", note))];
  return html("div.trouble", parts);
}

function instance(part, gpu) {
  const { id, profile, utilization_ratio: use, memory_used_bytes: used, memory_total_bytes: total } = part;
  const readings = dotted(use === null ? "use not measured" : `${percent(use)} use`, used !== null && gibOf(used, total));
  const owners = ownersOf(gpu);
  const isGivenWhole = owners.some((who) => who.instance == null);
  const xids = gpu.xids.filter((xid) => xid.instance === id);
  return html(
    "div.instance",
    html("p", html("b", `MIG ${id}`), html("span.quiet", profile), html("span.use", readings)),
    ownerList(owners.filter((who) => who.instance === id), !isGivenWhole && isInUse(part)),
    html("div.badges", xids.map((xid) => badge(xidLevel(xid), `Xid ${xid.code} at ${clock(xid.time)}`))),
  );
}

/** After a restart of the exporter, only the record of its fault knows who held a sick GPU. */
function lastHeld(gpu) {
  const [entry] = gpu.history;
  const stands = entry?.kind === "fault" && Object.values(gpu.checks).some(({ reason }) => entry.reasons.includes(reason));
  const recorded = gpu.state !== "ok" && stands ? entry.jobs : [];
  const names = gpu.last_owners.length ? gpu.last_owners.map(ownerName) : recorded;
  return !ownersOf(gpu).length && names.length > 0 && html("p", "Last held by ", html("b", names.join(", ")));
}

function happening({ kind, time, reasons, jobs, by }) {
  const why = reasons.map(spaced).join(", ");
  const what = kind === "fault" ? why : `${kind}${by && ` by ${by}`}${why && `, for ${why}`}`;
  return html("li", html("time.quiet", clock(time)), html("span", what, jobs.length > 0 && `, under ${jobs.join(", ")}`));
}

function details(gpu) {
  const checks = Object.entries(gpu.checks);
  const passed = checks.filter(([, check]) => check.level === "pass").length;
  const xids = gpu.xids.reduce((sum, xid) => sum + xid.count, 0);
  const repairs = gpu.history.filter(({ kind, reasons }) => kind !== "fault" && reasons.length).length;
  const summary = dotted(
    checks.length ? `${passed} of ${counted(checks.length, "check")} passed` : "No checks",
    xids && counted(xids, "Xid"),
    repairs && counted(repairs, "earlier repair"),
  );
  const line = (name, ...text) => html("p", html("b", `${name}: `), text);
  const xid = ({ code, name, severity, jobs_own, instance: id, count, time }) => {
    const weight = jobs_own ? "the job's own fault" : severity;
    return line(`Xid ${code}`, dotted(name, weight, id !== null && `MIG ${id}`, `${count}×, last at ${clock(time)}`));
  };
  return html(
    "details",
    html("summary", summary),
    html("p.badges", checks.map(([name, check]) => badge(check.level, spaced(name)))),
    checks.map(
      ([name, { message, advice }]) => message && line(spaced(name), `${localized(message)}. `, withCommands(advice)),
    ),
    gpu.xids.map(xid),
    gpu.history.length > 0 && [html("p", html("b", "History")), html("ul.history", gpu.history.map(happening))],
    gpu.uuid && html("p", html("code", gpu.uuid)),
  );
}

export function card(gpu, scales, now) {
  const level = levelOf(gpu);
  const ids = gpu.instances.map(({ id }) => id);
  const ofTheWhole = ownersOf(gpu).filter((who) => !ids.includes(who.instance));
  return html(
    `article.${level}`,
    html("header", html("h3", namesOf([gpu])), badge(level, status(gpu, level, now))),
    html("p.quiet.identity", html("span", gpu.model), html("span", gpu.pci_bus_id)),
    html("div.charts", gpu.last_success && charts(gpu, scales)),
    trouble(gpu),
    html("div.instances", gpu.instances.map((part) => instance(part, gpu))),
    ownerList(ofTheWhole, !ids.length && isInUse(gpu.readings)),
    html("div.last", lastHeld(gpu)),
    details(gpu),
  );
}
