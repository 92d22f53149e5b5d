// Asking the plugin. Addresses are relative to the frame's base, which is right under any --path_prefix.

import { lossCurve } from "./loss.js";
import { Network } from "./network.js";

export function address(route, query = {}) {
  return `${route}?${new URLSearchParams(query)}`;
}

async function ask(route, query) {
  const response = await fetch(address(route, query));
  if (response.status === 400) throw new Error((await response.text()).trim());
  if (!response.ok) throw new Error(`TensorBoard answered ${response.status}, and its console may say why`);
  return response;
}

export async function askJson(route, query) {
  return (await ask(route, query)).json();
}

/** `entry` is from the route `runs`. The layers of `earlier`, the same run as last loaded, serve if nothing changed. */
export async function loadRun(entry, seriesTag, earlier) {
  const run = entry.name;
  const same = earlier?.version === entry.version;
  const [network, { setup }, series] = await Promise.all([
    same ? earlier.network : ask("layers", { run }).then(async (answer) => new Network(await answer.arrayBuffer())),
    same ? earlier : askJson("setup", { run }),
    askJson("series", { run, tag: seriesTag }),
  ]);
  return { ...entry, network, setup, loss: lossCurve(series, network) };
}
