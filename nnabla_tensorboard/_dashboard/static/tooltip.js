// The exact values under the pointer.

import { html, replace } from "./dom.js";

const tip = html("div", { class: "tooltip", role: "tooltip", "aria-live": "polite", hidden: "" });

/** `lines` are pairs of a name and a value. */
export function showTooltip({ clientX, clientY }, title, lines) {
  const pairs = lines.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);
  document.body.append(replace(tip, html("strong", {}, title), html("dl", {}, pairs)));
  tip.hidden = false;
  const beside = (pointer, size, room) =>
    pointer + 14 + size < room ? pointer + 14 : Math.max(0, pointer - 14 - size);
  tip.style.left = `${beside(clientX, tip.offsetWidth, innerWidth)}px`;
  tip.style.top = `${beside(clientY, tip.offsetHeight, innerHeight)}px`;
}

export function hideTooltip() {
  tip.hidden = true;
}
