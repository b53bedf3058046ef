// The top of the page: what is wrong, on which GPU, whose job it is, and the one thing to do.

import { html } from "./dom.js";
import { levelOf } from "./gpu.js";
import { ownerName, ownersOf, spellOf } from "./owners.js";
import {
  SIGNS, action, badge, counted, dotted, duration, grouped, namesOf, sentence, spaced, unique, withCommands,
} from "./words.js";

const LAYERS = { pci: "On the bus", nvml: "In NVML", kubelet: "In the kubelet" };
const SOURCES = { dcgm: "DCGM host engine", hpc_job_mapping: "HPC job files", state: "State directory" };
const NOT_FAULTS = {
  starting: "The driver is starting",
  released: "The GPUs are released",
  unwatched: "The exporter cannot watch the GPUs",
};
const PENDING = { reset_gpu: "a reset is pending", reboot_node: "a reboot is pending" };
// By the driver's fault, the reason with which each GPU only repeats it.
const ECHOES = { hung: "driver_hung", crashed: "driver_crashed", no_permission: "gpu_no_permission" };
const NO_REPAIR = "It needs no reset. If this lasts, see the runbook.";
const NO_STATE =
  "This exporter has no state directory, so `release` and `resume` cannot reach it. Create and remove " +
  "its `--release-file`, or stop and start it, and then check with `nvml-exporter doctor --from URL`.";
const STALLED = "It keeps the GPU busy but shows no progress, as in a hung collective. Tell its owner.";

const total = (gpus) => gpus.reduce((sum, gpu) => sum + gpu.stands_for, 0);
const gpuOf = (finding, node) =>
  node.gpus.find(({ gpu, pci_bus_id }) => gpu === finding.gpu && pci_bus_id === finding.pci_bus_id);

/** Each workload that has long been stalled or idle, with the GPUs on which it is. The stalled first. */
function spells(node) {
  const held = node.gpus.flatMap((gpu) => gpu.owners.map((who) => ({ gpu, who, spell: spellOf(who) })));
  const groups = grouped(held.filter(({ spell }) => spell), ({ who, spell }) => spell.word + ownerName(who));
  return ["stalled", "idle"].flatMap((word) => groups.filter(([{ spell }]) => spell.word === word));
}

function aboutDriver(error, node, now) {
  if (error.reason === "hung") return { level: "fail", text: `The driver has been hung for ${duration(now - error.since)}` };
  if (!(error.reason in NOT_FAULTS)) return { level: "fail", text: `The driver cannot be reached: ${spaced(error.reason)}` };
  const text = NOT_FAULTS[error.reason];
  if (!node.findings.length) return { level: "info", text };
  const pending = PENDING[error.action] ?? "a fault stands";
  return { level: node.findings[0].level, text: `${text}, and ${pending}` };
}

export function headline(node, now) {
  const { driver, findings, gpus } = node;
  if (driver.error) return aboutDriver(driver.error, node, now);
  const all = counted(total(gpus), "GPU");
  if (findings.length) {
    const sick = findings.map((finding) => gpuOf(finding, node));
    const [one, many] = sick.every((gpu) => gpu.state === "missing")
      ? ["is missing", "are missing"]
      : ["needs attention", "need attention"];
    const which = total(gpus) === 1 ? "The GPU" : `${total(sick)} of ${all}`;
    return { level: findings[0].level, text: `${which} ${total(sick) === 1 ? one : many}` };
  }
  if (!gpus.length) return { level: "info", text: "No GPUs were found" };
  const healthy = gpus.filter((gpu) => levelOf(gpu) === "pass").length;
  if (healthy < gpus.length) return { level: "info", text: `${healthy} of ${all} healthy, the rest not being read` };
  if (node.unknown) return { level: "info", text: "No fault so far, but health is not yet certain" };
  const text = healthy === 1 ? "The GPU is healthy" : `All ${all} are healthy`;
  const stalled = spells(node).filter(([{ spell }]) => spell.word === "stalled").length;
  if (!stalled) return { level: "pass", text };
  return { level: "warn", text: `${text}, but ${counted(stalled, "job")} ${stalled === 1 ? "is" : "are"} stalled` };
}

/** Those that were hit. Where no fault has recorded any, those that are there or were there last. */
function whose(findings, node) {
  const hit = unique(findings.flatMap((finding) => finding.jobs));
  const gpus = findings.map((finding) => gpuOf(finding, node));
  const [present, last] = [gpus.flatMap(ownersOf), gpus.flatMap((gpu) => gpu.last_owners)];
  const [words, names] = hit.length
    ? ["Was running ", hit]
    : [present.length ? "Held by " : "Last held by ", unique([...present, ...last].map(ownerName))];
  return names.length > 0 && html("p.whose", words, html("b", names.join(", ")));
}

/** Only its gravest fault. The card has the others. */
function causeOf(finding, node) {
  const checks = Object.values(gpuOf(finding, node).checks);
  const { message } = checks.find((check) => check.reason === finding.reason) ?? finding;
  return message.replace(/^it is (\w+):/, (_, state) => `${spaced(state)}:`);
}

function causes(findings, node, now) {
  return grouped(findings, (finding) => causeOf(finding, node)).map((group) => {
    const since = Math.min(...group.map((finding) => finding.since ?? Infinity));
    return html(
      "p.cause",
      html("b.who", namesOf(group.map((finding) => gpuOf(finding, node)))),
      `${sentence(causeOf(group[0], node))} `,
      since < Infinity && html("span.quiet.age", `Found ${duration(now - since)} ago.`),
    );
  });
}

/** Only the first task's steps are open, so that one thing stands out. */
function task({ level, about, action: code, steps }, index) {
  const list = html("ol", steps.map((step) => html("li", withCommands(step))));
  const folded = index > 0 && steps.length > 1;
  const how = steps.length > 1 ? list : code !== "restart_app" && html("p", steps.map(withCommands));
  return html(
    `div.task.${level}`,
    about,
    steps.length > 0 && html("div.how", action(code), folded ? html("details", html("summary", "Steps"), how) : how),
  );
}

/** GPUs with the same steps share a task, and the driver's takes in those that its steps mend. */
function tasks(node, now) {
  const { error } = node.driver;
  const isDrivers = ({ reason, action: code }) =>
    error && (reason === ECHOES[error.reason] || (error.action !== "none" && code === error.action));
  const ofGpus = grouped(node.findings.filter((finding) => !isDrivers(finding)), (finding) => finding.advice).map(
    (group) => ({
      ...group[0],
      about: [causes(group, node, now), whose(group, node)],
      steps: group[0].steps.length ? group[0].steps : [NO_REPAIR],
    }),
  );
  if (!error?.steps.length) return ofGpus;

  const mended = node.findings.filter(isDrivers);
  const own = mended.filter(({ reason }) => reason !== ECHOES[error.reason]);
  const cause = error.detail && html("p.cause", html("b.who", "Driver"), sentence(error.detail));
  const isFault = !(error.reason in NOT_FAULTS);
  const level = isFault ? "fail" : (mended[0]?.level ?? "info");
  const ofDriver = { ...error, level, about: [cause, causes(own, node, now), whose(mended, node)] };
  return isFault || mended.length ? [ofDriver, ...ofGpus] : [...ofGpus, ofDriver];
}

function waste(group) {
  const [{ who, spell }] = group;
  const seconds = Math.min(...group.map((each) => each.spell.seconds));
  const instances = group.map((each) => each.who.instance).filter((id) => id != null);
  const where = namesOf(group.map((each) => each.gpu)) + (instances.length ? `, MIG ${instances.join(", ")}` : "");
  return html(
    "li",
    badge(spell.level, `${spell.word} for ${duration(seconds)}`),
    html("b", ownerName(who)),
    html("span", dotted(`on ${where}`, who.user, who.team && `team ${who.team}`)),
    spell.word === "stalled" && html("span.quiet", STALLED),
  );
}

function facts({ driver, counts, sources, gpus }, now) {
  const fact = (name, value) => html("div", html("dt", name), html("dd", value));
  const times = gpus.filter((gpu) => gpu.state === "ok" && gpu.last_success).map((gpu) => gpu.last_success);
  return html(
    "dl",
    times.length > 0 && fact("Readings", `${duration(now - Math.min(...times))} old`),
    driver.last_version && fact("Driver", driver.version ?? `${driver.last_version} when last read`),
    Object.entries(counts).map(([layer, count]) => fact(LAYERS[layer] ?? layer, `${count}`)),
    Object.entries(sources)
      .filter(([name]) => name !== "processes" || driver.up) // Only the driver can list them.
      .map(([name, up]) => fact(SOURCES[name] ?? spaced(name), up ? "up" : badge("warn", "down"))),
  );
}

export function summary(node, now) {
  const { level, text } = headline(node, now);
  const doubt = !node.driver.error && !node.findings.length && node.unknown;
  const toDo = tasks(node, now);
  const cannotResume = !("state" in node.sources) && toDo.some(({ steps }) => /nvml-exporter resume/.test(steps));
  return html(
    `section.glance.${level}`,
    html("h2", html("span.sign", SIGNS[level]), text),
    html("div.tasks", toDo.map(task), doubt && html("p", sentence(doubt.message))),
    cannotResume && html("p.quiet.stateless", withCommands(NO_STATE)),
    html("ul.spells", spells(node).map(waste)),
    facts(node, now),
  );
}
