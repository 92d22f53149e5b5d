// The entry point. A choice or a reload by TensorBoard loads what is missing, and the page draws the new view.

import { initialChoices, rememberChoices } from "./choices.js";
import { html } from "./dom.js";
import { followTheme, onReload, onShown } from "./frame.js";
import { Page } from "./page.js";
import { askJson, loadRun } from "./server.js";
import { isReplaced } from "./toolbar.js";
import { makeView } from "./view.js";

/** The one with the newest layer records. */
function defaultRun(entries) {
  const current = entries.filter((entry) => !isReplaced(entry));
  return current.sort((a, b) => (b.recorded ?? 0) - (a.recorded ?? 0))[0];
}

function loadStyles(name) {
  return new Promise((onload) =>
    document.head.append(html("link", { rel: "stylesheet", href: `static/${name}.css`, onload })),
  );
}

class Tab {
  constructor() {
    Object.assign(this, { choices: initialChoices(), entries: [], runs: [], trouble: "", request: 0 });
    this.page = new Page((changes) => this.choose(changes));
  }

  choose(changes) {
    // The run in sight stays there, even if another one gets newer records.
    this.choices = { ...this.choices, run: this.choices.run ?? this.runs[0]?.name ?? null, ...changes };
    rememberChoices(this.choices);
    if (["run", "compare", "series"].some((name) => name in changes)) {
      this.page.say("Loading…");
      this.load();
    } else {
      this.draw();
    }
  }

  async load() {
    const request = ++this.request;
    const outcome = await this.fetch().catch((error) => {
      // If a reload fails, what is in sight stays. If a new choice does, the old run must not pass for it.
      const chosen = [this.choices.run ?? this.runs[0]?.name, this.choices.compare];
      const stale = this.runs.some((run, order) => run.name !== chosen[order]);
      return { runs: stale ? [] : this.runs, trouble: `Could not load: ${error.message}.` };
    });
    if (request !== this.request) return;
    Object.assign(this, outcome);
    this.page.say(this.trouble, true);
    this.draw();
  }

  async fetch() {
    this.entries = await askJson("runs");
    const named = (name) => this.entries.find((entry) => entry.name === name);
    const { run, compare, series } = this.choices;
    const inSight = this.runs[0]?.recorded ? named(this.runs[0].name) : undefined;
    const shown = [named(run) ?? inSight ?? defaultRun(this.entries), named(compare)].filter(Boolean);
    const earlier = (entry) => this.runs.find((each) => each.name === entry.name);
    const runs = await Promise.all(shown.map((entry) => loadRun(entry, series, earlier(entry))));
    const absent = [run, compare].filter((name) => name !== null && !named(name));
    return { runs, trouble: absent.map((name) => `TensorBoard has no run named ${name}.`).join(" ") };
  }

  draw() {
    this.page.update(makeView(this.entries, this.runs, this.choices));
    // After a failure, "no layer records" would be a guess.
    this.page.main.hidden = !this.runs.length && this.trouble !== "";
  }
}

export async function render() {
  followTheme();
  document.documentElement.lang = "en";
  // The heat map takes its size from the layout.
  await Promise.all(["page", "charts", "side"].map(loadStyles));
  const tab = new Tab();
  onReload(() => tab.load());
  onShown(() => rememberChoices(tab.choices)); // TensorBoard 2.14 rewrites the address at each change of tab.
  await tab.load();
}
