// Bar charts of event counts over time: new targets, line crossings, zone entries, dwells and occupancy.

import { fetchJson } from "../lib/api.js";
import { formatTime } from "../lib/format.js";
import { useElementWidth, usePolledQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { THEME_CHANGE_EVENT } from "../lib/theme.js";
import { useEffect, useState } from "../vendor/hooks.js";
import { Card, EmptyState, QueryStatus } from "./common.js";

const INTERVAL_SECONDS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400, 604800];
const COUNT_TICK_STEPS = [1, 10, 100, 1e3, 1e4, 1e5].flatMap((power) => [power, 2 * power, 5 * power]);
const BAR_TICK_STEPS = [1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 672];
const MAX_BARS = 40;
const POLL_INTERVAL_MS = 3000;
const LABEL_FORMATTERS = {
  started: () => "New targets",
  crossed: ({ name, direction }) => `${name}: ${direction}`,
  enter: ({ name }) => `${name}: entered`,
  dwell: ({ name }) => `${name}: lingered`,
  occupancy: ({ name }) => `${name}: most inside`,
};

/** Return a Map from each series label to its `type` and its `counts`, which are null without video. */
function buildSeries(items) {
  const series = new Map();
  for (const item of items.filter(({ type }) => Object.hasOwn(LABEL_FORMATTERS, type))) {
    const label = LABEL_FORMATTERS[item.type](item);
    if (!series.has(label)) series.set(label, { type: item.type, starts: [], counts: [] });
    const { starts, counts } = series.get(label);
    // Each class has its own item.
    if (starts.at(-1) === item.start) {
      if (item.count !== null) counts[counts.length - 1] += item.count;
    } else {
      starts.push(item.start);
      counts.push(item.count);
    }
  }
  return series;
}

function computeTotal({ type, counts }) {
  if (counts.every((count) => count === null)) return "–";
  const total = type === "occupancy" ? Math.max(...counts) : counts.reduce((sum, count) => sum + count, 0);
  return total.toLocaleString();
}

/** Return the `label`, `type` and formatted `total` of each series in one source's `items`. */
export const listTotals = (items) =>
  [...buildSeries(items)].map(([label, values]) => ({ label, type: values.type, total: computeTotal(values) }));

/** Return a function that shortens one of `starts`. They are seconds, or local times that must not be converted. */
function createTickFormatter(starts) {
  if (typeof starts[0] === "number") return (start) => formatTime(start);
  const haveAllText = (offset, text) => starts.every((start) => start.startsWith(text, offset));
  if (haveAllText(11, "00:00:00")) return (start) => start.slice(5, 10);
  const spansDays = new Set(starts.map((start) => start.slice(0, 10))).size > 2;
  return (start) => start.slice(spansDays ? 5 : 11, haveAllText(17, "00") ? 16 : 19).replace("T", " ");
}

const formatStart = (start) => (typeof start === "number" ? formatTime(start) : start.slice(0, 19).replace("T", " "));

function BarChart({ starts, counts, label }) {
  const [elementRef, width] = useElementWidth();
  // uPlot draws on a canvas, so a theme change needs a new chart.
  const [themeRevision, setThemeRevision] = useState(0);
  useEffect(() => {
    const handleThemeChange = () => setThemeRevision((revision) => revision + 1);
    addEventListener(THEME_CHANGE_EVENT, handleThemeChange);
    return () => removeEventListener(THEME_CHANGE_EVENT, handleThemeChange);
  }, []);
  useEffect(() => {
    if (!width) return;
    const { color, borderColor, accentColor } = getComputedStyle(elementRef.current);
    const axisStyle = { stroke: color, grid: { stroke: borderColor, width: 1 }, ticks: { show: false } };
    const maxCount = Math.max(...counts, 1);
    const formatTick = createTickFormatter(starts);
    const barStyle = { width: 0, points: { show: false } };
    const formatCountAt = (index) => counts[index] ?? "no video";
    const options = {
      width,
      height: 190,
      cursor: { drag: { x: false }, y: false, points: { show: false } },
      scales: { x: { time: false, range: [0, counts.length] }, y: { range: [0, maxCount] } },
      axes: [
        {
          ...axisStyle,
          size: 30,
          space: 80,
          incrs: BAR_TICK_STEPS,
          values: (_, ticks) => ticks.map((tick) => (tick < starts.length ? formatTick(starts[tick]) : "")),
        },
        { ...axisStyle, size: 44, incrs: COUNT_TICK_STEPS },
      ],
      series: [
        { label: "From", value: (_, center) => (center === null ? "–" : formatStart(starts[Math.floor(center)])) },
        {
          ...barStyle,
          label: "Count",
          fill: accentColor,
          paths: uPlot.paths.bars({ size: [0.8] }),
          value: (_chart, _count, _seriesIndex, index) => (index === null ? "–" : formatCountAt(index)),
        },
      ],
    };
    const data = [counts.map((_, index) => index + 0.5), counts];
    if (counts.includes(null)) {
      const paths = uPlot.paths.bars({ size: [1] });
      options.series.push({ ...barStyle, label: "No video", fill: borderColor, paths, value: () => "" });
      data.push(counts.map((count) => (count === null ? maxCount : 0)));
    }
    const chart = new uPlot(options, data, elementRef.current);
    return () => chart.destroy();
  }, [counts.join(), starts[0], starts.at(-1), width, themeRevision]);
  return html`<div class="chart" ref=${elementRef} role="img" aria-label="${label} over time" />`;
}

/** The total of each series in one source's `items`, and a chart of the selected series. */
export function CountCharts({ items }) {
  const [selectedLabel, setSelectedLabel] = useState();
  const series = buildSeries(items);
  if (!series.size) return html`<${EmptyState}>There was nothing to count.<//>`;
  const defaultLabel = [...series].findLast(([, { counts }]) => counts.some(Boolean))?.[0] ?? [...series.keys()][0];
  const activeLabel = series.has(selectedLabel) ? selectedLabel : defaultLabel;
  return html`<div class="totals">
      ${[...series].map(
        ([label, values]) => html`<button aria-pressed=${label === activeLabel} onClick=${() => setSelectedLabel(label)}>
          <strong>${computeTotal(values)}</strong> ${label}
        </button>`,
      )}
    </div>
    <${BarChart} ...${series.get(activeLabel)} label=${activeLabel} />`;
}

export function EventCounts({ jobId, source, reloadKey }) {
  // A running camera's counts extend to the present, even during an outage.
  const isRunning = !["succeeded", "failed", "stopped"].includes(source.state);
  const isOngoing = source.live && source.start_utc && isRunning;
  const duration = isOngoing ? Math.max((Date.now() - Date.parse(source.start_utc)) / 1000, source.time) : source.time;
  const seconds = INTERVAL_SECONDS.find((candidate) => duration / candidate < MAX_BARS) ?? INTERVAL_SECONDS.at(-1);
  const parameters = { source: source.name, interval: `${seconds}s`, by_label: false };
  const { value: table, error } = usePolledQuery(
    (signal) => fetchJson(`/v1/jobs/${jobId}/events/counts`, parameters, signal),
    [reloadKey],
    isRunning ? POLL_INTERVAL_MS : null,
  );
  return html`<${Card} title="Counts over time">
    <${QueryStatus} value=${table} error=${error} />
    ${table && html`<${CountCharts} items=${table.items} />`}
  <//>`;
}
