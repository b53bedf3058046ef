// The whole node: what is wrong and what to do first, then the GPUs, then what happened.

import { scalesOf } from "./charts.js";
import { html } from "./dom.js";
import { card } from "./gpu.js";
import { summary } from "./summary.js";
import { SIGNS, clock, dotted, duration, localized, namesOf, zone } from "./words.js";

const EVENTS_SHOWN = 8;

/** Without its advice, which may no longer hold. The summary has what to do now. */
function event(line) {
  return html(
    `li.${line.level}`,
    html("time.quiet", clock(line.time)),
    html("span.sign", SIGNS[line.level]),
    html("span.what", html("b", namesOf([line])), ` ${localized(line.what)}`),
  );
}

function events(all) {
  const earlier = all.slice(EVENTS_SHOWN);
  return html(
    "section.events",
    html("header", html("h2", "Recent events"), html("span.quiet", `Times are in ${zone()}`)),
    all.length ? html("ul", all.slice(0, EVENTS_SHOWN).map(event)) : html("p.quiet", "None yet."),
    earlier.length && html("details", html("summary", `${earlier.length} earlier`), html("ul", earlier.map(event))),
  );
}

export function sections(node, now) {
  const scales = scalesOf(node.gpus, now);
  const about = dotted(
    `nvml-exporter ${node.version}`,
    `started at ${clock(node.started)} ${zone()}, ${duration(now - node.started)} ago`,
    node.gpus.length && `charts show the last ${duration(scales.span)}`,
    !node.finds_owners && "--workloads names the GPUs' owners",
  );
  return [
    summary(node, now),
    html("section.gpus", node.gpus.map((gpu) => card(gpu, scales, now))),
    events(node.events),
    html("footer.quiet", about),
  ];
}
