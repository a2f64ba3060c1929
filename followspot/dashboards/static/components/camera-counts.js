// A camera's counts for a range of dates, by interval and class, with their CSV.

import { downloadFile, fetchJson } from "../lib/api.js";
import { getCameraPath } from "../lib/cameras.js";
import { useAction, usePolledQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useState } from "../vendor/hooks.js";
import { Card, ErrorMessage, QueryStatus } from "./common.js";
import { CountCharts } from "./event-counts.js";
import { SelectField, TextField } from "./fields.js";

const POLL_INTERVAL_MS = 5000;
const DAY_MS = 86_400_000;
const INTERVAL_TITLES = { hour: "Hour", day: "Day", week: "Week", month: "Month" };
/** How many intervals are shown without a first date. */
const DEFAULT_INTERVAL_COUNTS = { hour: 24, day: 31, week: 26, month: 12 };

const getNextDate = (date) => new Date(Date.parse(date) + DAY_MS).toISOString().slice(0, 10);

/** Return the query for the inclusive local dates `firstDate` and `lastDate`, each of which can be empty. */
function buildQuery(interval, firstDate, lastDate) {
  if (!firstDate && !lastDate) return { interval, last: DEFAULT_INTERVAL_COUNTS[interval] };
  return { interval, since: firstDate || null, until: lastDate ? getNextDate(lastDate) : null };
}

export function CameraCounts({ camera }) {
  const [interval, setIntervalName] = useState("hour");
  const [firstDate, setFirstDate] = useState("");
  const [lastDate, setLastDate] = useState("");
  const [label, setLabel] = useState("");
  const { runAction, isPending, error: downloadError } = useAction();
  const path = `${getCameraPath(camera)}/events/counts`;
  const query = buildQuery(interval, firstDate, lastDate);
  const { value: table, error } = usePolledQuery(
    (signal) => fetchJson(path, query, signal),
    [interval, firstDate, lastDate],
    POLL_INTERVAL_MS,
  );
  const labels = [...new Set([label, ...(table?.items.map((item) => item.label) ?? [])].filter(Boolean))].sort();
  const labelOptions = [["", "All"], ...labels.map((name) => [name, name])];
  const downloadCsv = () =>
    downloadFile(path, `${camera.name}-counts.csv`, { query: { ...query, label: label || null, format: "csv" } });

  return html`<${Card} title="Counts" headerContent=${html`<small>Times are in ${camera.time_zone ?? "UTC"}</small>`}>
    <div class="filters">
      <${SelectField} label="For each" options=${Object.entries(INTERVAL_TITLES)} value=${interval} onChange=${setIntervalName} />
      <${SelectField} label="Class" options=${labelOptions} value=${label} onChange=${setLabel} />
      <${TextField} label="From" type="date" max="9999-01-01" value=${firstDate} onCommit=${setFirstDate} />
      <${TextField} label="To" type="date" max="9999-01-01" value=${lastDate} onCommit=${setLastDate} />
      <button disabled=${isPending} onClick=${() => runAction(downloadCsv)}>Download CSV</button>
    </div>
    <${ErrorMessage} error=${downloadError} />
    <${QueryStatus} value=${table} error=${error} />
    ${table && html`<${CountCharts} items=${table.items.filter((item) => !label || item.label === label)} />`}
  <//>`;
}
