// Which layers get a row in the heat map.

import { Series } from "./series.js";

/**
 * The Series of the layers that have the measure. Two kinds of layer get an empty row: one with parameters that get no
 * gradient, which is worth seeing, and one that the other run measured, so that the two maps line up.
 */
export function rowsOf(layers, measure, runs) {
  const seriesOf = (layer) => layer?.series.get(measure.key);
  const parameterNames = (layer) => layer.parameters.map((each) => each.name).join();
  const track = seriesOf(layers.find(seriesOf))?.track;
  const expected = (layer) =>
    (measure.ofParameters && layer.parameters.length > 0) ||
    runs.some((run) => seriesOf(run.network.named.get(layer.name)));
  // Layers that share their parameters, as in an unrolled loop, would only repeat the first one's row.
  const firstReaders = new Map([...layers].reverse().map((layer) => [parameterNames(layer), layer]));
  const distinct = layers.filter((layer) => !measure.ofParameters || firstReaders.get(parameterNames(layer)) === layer);
  return distinct.flatMap((layer) => seriesOf(layer) ?? (track && expected(layer) ? Series.blank(layer, track) : []));
}
