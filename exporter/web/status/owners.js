// Who holds a GPU or a MIG instance, and whether they use it.

import { html } from "./dom.js";
import { badge, dotted, duration, gib, percent } from "./words.js";

const SPELL_SECONDS = 30; // Busy jobs pause too, so a shorter spell is not shown.
const BUSY = 0.1; // of its time, or of its memory
const BY_ID = { slurm: "Slurm job ", hpc: "Job " };

export const ownerName = ({ scheduler, namespace, workload }) =>
  `${BY_ID[scheduler] ?? ""}${namespace ? `${namespace}/` : ""}${workload}`;

/** With the jobs of --hpc-job-mapping-dir that no scheduler has named. */
export function ownersOf({ owners, hpc_jobs }) {
  const listed = hpc_jobs.filter(({ id }) => !owners.some((who) => who.workload === id));
  return [...owners, ...listed.map(({ id, instance }) => ({ scheduler: "hpc", workload: id, instance }))];
}

export function spellOf(who) {
  if (who.stalled_seconds >= SPELL_SECONDS) return { level: "warn", word: "stalled", seconds: who.stalled_seconds };
  return who.idle_seconds >= SPELL_SECONDS ? { level: "info", word: "idle", seconds: who.idle_seconds } : null;
}

function owner(who) {
  const spell = spellOf(who);
  const facts = dotted(
    !(who.scheduler in BY_ID) && who.scheduler,
    who.job_name && who.job_name !== who.workload && `${who.job_kind} ${who.job_name}`,
    who.team && `team ${who.team}`,
    who.container !== who.workload && who.container,
    who.task,
    who.user,
    who.memory_used_bytes != null && gib(who.memory_used_bytes),
    who.sm_utilization_ratio != null && `${percent(who.sm_utilization_ratio)} SM`,
  );
  return html(
    "li",
    html("b", ownerName(who)),
    spell && badge(spell.level, `${spell.word} for ${duration(spell.seconds)}`),
    html("span.quiet", facts),
  );
}

/** Whether these readings, of a GPU or an instance, show that somebody is there. */
export const isInUse = ({ utilization_ratio: use, memory_used_bytes: used, memory_total_bytes: total }) =>
  use >= BUSY || (total > 0 && used / total >= BUSY);

export const ownerList = (owners, inUse) =>
  html("ul.owners", owners.map(owner), inUse && !owners.length && html("li.quiet", "In use, owner unknown"));
