// The names beside the heat map: each layer's if there is room, or else those of their scopes.

import { html, svg } from "./dom.js";

const LINE = 12;
const FONT_SIZE = 11;

export function rowLabels(layers, box) {
  const rowHeight = box.height / layers.length;
  const groups = rowHeight >= LINE ? null : scopes(layers, box.height / LINE);
  const shorten = shortener(
    (groups ?? layers).map((each) => each.name),
    box.left - 8,
  );
  const text = (name, y) =>
    svg("text", { class: "row-label", x: box.left - 7, y: y + 4, "text-anchor": "end" }, shorten(name));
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

/** A name that is too wide loses the parts that most of the `names` have, such as `conv` or `Convolution`. */
function shortener(names, width) {
  const ruler = html("canvas").getContext("2d");
  ruler.font = `${FONT_SIZE}px ${getComputedStyle(document.body).fontFamily}`;
  const fits = (text) => ruler.measureText(text).width <= width;
  const uses = new Map();
  for (const part of names.flatMap((name) => name.split("/"))) uses.set(part, (uses.get(part) ?? 0) + 1);
  return (name) => {
    const parts = name.split("/");
    const commonestFirst = [...parts.keys()].sort((a, b) => uses.get(parts[b]) - uses.get(parts[a]) || b - a);
    const text = () =>
      parts
        .join("/")
        .replace(/(…\/)+…/g, "…")
        .replace(/\/…$/, "");
    for (const index of commonestFirst.slice(0, -1)) if (!fits(text())) parts[index] = "…";
    const letters = [...text()];
    while (letters.length > 2 && !fits(letters.join(""))) letters.splice(0, 2, "…");
    return letters.join("");
  };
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
