// The names beside the heat map: each layer's if there is room, or else those of their scopes.

import { svg } from "./dom.js";

const LINE = 12;
const LETTER = 6;

export function rowLabels(layers, box) {
  const rowHeight = box.height / layers.length;
  const groups = rowHeight >= LINE ? null : scopes(layers, box.height / LINE);
  const names = (groups ?? layers).map((each) => each.name);
  const text = (name, y) =>
    svg(
      "text",
      { class: "row-label", x: box.left - 7, y: y + 4, "text-anchor": "end" },
      shorten(name, Math.floor((box.left - 8) / LETTER), names),
    );
  if (!groups) return layers.map((layer, row) => text(layer.name, box.top + (row + 0.5) * rowHeight));
  let free = box.top - 1;
  return groups.flatMap(({ name, start, end }) => {
    const [top, bottom] = [box.top + start * rowHeight, box.top + end * rowHeight];
    const middle = (top + bottom) / 2;
    if (middle - LINE / 2 < free - (start ? 0 : LINE)) return [];
    free = middle + LINE / 2;
    const bracket = `M${box.left} ${top + 0.5}h-3V${Math.max(top + 0.5, bottom - 1)}h3`;
    return [text(name, middle), svg("path", { class: "tick", d: bracket })];
  });
}

/** A name that is too long loses its last parts, such as `/conv/Convolution`, if the rest still tells it apart. */
function shorten(name, length, others) {
  const parts = name.split("/");
  while (parts.join("/").length > length && parts.length > 1) {
    const scope = `${parts.slice(0, -1).join("/")}/`;
    if (others.some((other) => other !== name && other.startsWith(scope))) break;
    parts.pop();
  }
  const letters = [...parts.join("/")];
  if (letters.length <= length) return letters.join("");
  const head = Math.floor((2 * length) / 3);
  return `${letters.slice(0, head).join("")}…${letters.slice(head + 1 - length).join("")}`;
}

/** Runs of neighbours with one scope, as deep as fits in `room` lines, and deep enough to tell some apart. */
function scopes(layers, room) {
  const paths = layers.map((layer) => layer.name.split("/"));
  let chosen = [];
  for (let depth = 1; paths.some((path) => path.length >= depth); depth++) {
    const groups = [];
    paths.forEach((path, row) => {
      const name = path.slice(0, depth).join("/");
      if (groups.at(-1)?.name === name) groups.at(-1).end++;
      else groups.push({ name, start: row, end: row + 1 });
    });
    if (groups.length > room && chosen.length > 3) break;
    chosen = groups;
  }
  return chosen;
}
