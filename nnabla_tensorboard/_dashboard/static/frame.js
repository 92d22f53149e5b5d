// All that the page knows of the TensorBoard around it, which is of the same origin.

const PREFIX = "p.nnabla."; // TensorBoard sets such query parameters aside for a plugin.

export function onReload(listener) {
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = ({ data }) => {
    const { type, id, isReply } = JSON.parse(data);
    if (isReply) return;
    port1.postMessage(JSON.stringify({ type, id, payload: null, error: null, isReply: true }));
    if (type === "experimental.DataReloaded") listener();
  };
  parent.postMessage("experimental.bootstrap", location.origin, [port2]);
}

/** TensorBoard has no interface for its theme. If it renames this class, the page stays light. */
export function followTheme() {
  const outer = parent.document.body;
  const copy = () => document.documentElement.classList.toggle("dark", outer.classList.contains("dark-mode"));
  new MutationObserver(copy).observe(outer, { attributeFilter: ["class"] });
  copy();
}

export function readAddress() {
  const ours = [...new URLSearchParams(parent.location.search)].filter(([name]) => name.startsWith(PREFIX));
  return new Map(ours.map(([name, value]) => [name.slice(PREFIX.length), value]));
}

/** A null value removes its parameter. */
export function writeAddress(entries) {
  const url = new URL(parent.location.href);
  for (const [name, value] of entries) {
    if (value === null) url.searchParams.delete(PREFIX + name);
    else url.searchParams.set(PREFIX + name, value);
  }
  parent.history.replaceState(parent.history.state, "", url);
}
