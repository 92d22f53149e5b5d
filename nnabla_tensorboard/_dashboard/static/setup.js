// How the runs were started. Of two runs, what differs comes first.

import { changeDetector, html, replace } from "./dom.js";

const LONG = 300; // Characters. A longer value, such as a diff, is folded.

/** Pairs of a dotted path and a text. */
function flatten(value, path = "") {
  if (value === null || typeof value !== "object" || Array.isArray(value)) {
    return [[path, typeof value === "string" ? value : JSON.stringify(value)]];
  }
  return Object.entries(value).flatMap(([key, inner]) => flatten(inner, path ? `${path}.${key}` : key));
}

function cell(text = "") {
  if (text.length <= LONG) return html("td", {}, text);
  return html("td", {}, html("details", {}, html("summary", {}, `${text.slice(0, 60)}…`), text));
}

export class Setup {
  constructor() {
    this.changed = changeDetector();
    this.element = html("section", { class: "setup", "aria-label": "Set-up", tabindex: 0 });
  }

  update({ runs }) {
    if (!this.changed(JSON.stringify(runs.map((run) => [run.name, run.setup])))) return;
    const recorded = runs.filter((run) => run.setup);
    const setups = recorded.map((run) => new Map(flatten(run.setup)));
    const paths = [...new Set(setups.flatMap((setup) => [...setup.keys()]))];
    const differs = (path) => setups.some((setup) => setup.get(path) !== setups[0].get(path));
    const row = (path) =>
      html(
        "tr",
        { class: differs(path) ? "differs" : null },
        html("th", { scope: "row" }, path),
        setups.map((setup) => cell(setup.get(path))),
      );
    const heading = html(
      "tr",
      {},
      html("td"),
      recorded.map((run) => html("th", { scope: "col" }, run.name)),
    );
    const advice = (run) =>
      html("p", { class: "muted" }, `${run.name} has no set-up. Monitor.record_setup() records it.`);
    replace(
      this.element,
      runs.filter((run) => !run.setup).map(advice),
      recorded.length > 0 &&
        html(
          "table",
          {},
          runs.length > 1 && heading,
          paths.filter(differs).map(row),
          paths.filter((path) => !differs(path)).map(row),
        ),
    );
  }
}
