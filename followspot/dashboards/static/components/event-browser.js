// Stored events, with filters by type, class and, for live video, date and time.

import { downloadFile, fetchJson } from "../lib/api.js";
import { useAction, usePolledQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useMemo, useState } from "../vendor/hooks.js";
import { Card, ErrorMessage, QueryStatus } from "./common.js";
import { EventList } from "./event-list.js";
import { SelectField, TextField } from "./fields.js";

const INITIAL_LIMIT = 50;
// "Show more" doubles the limit, and the API accepts at most 10,000.
const MAX_EXPANDABLE_LIMIT = 5000;
/** For INITIAL_LIMIT events. A longer list is reloaded less often. */
const POLL_INTERVAL_MS = 2000;
const MINUTE_MS = 60_000;
const TYPE_LABELS = {
  "": "All",
  crossed: "Crossings",
  enter: "Entries",
  exit: "Exits",
  dwell: "Long stays",
  started: "New targets",
  lost: "Losses",
  found: "Finds",
  disconnected: "Outages",
  gap: "Gaps",
};

/** Return the UTC time `offsetMs` after a local date and minute, or null if `text` is empty. */
const convertToUtc = (text, offsetMs = 0) => (text ? new Date(Date.parse(text) + offsetMs).toISOString() : null);

/** `query` adds to the filters, and `children` are its fields. The list is reloaded while `isOngoing`. */
export function EventBrowser({ path, query, isLive, isOngoing, showsSource, reloadKey, onSeek, children }) {
  const [filters, setFilters] = useState({ type: "", label: "", since: "", until: "" });
  const [limit, setLimit] = useState(INITIAL_LIMIT);
  const { runAction, isPending, error: downloadError } = useAction();
  const filterQuery = {
    ...query,
    type: filters.type || null,
    label: filters.label.trim() || null,
    since: convertToUtc(filters.since),
    until: convertToUtc(filters.until, MINUTE_MS - 1),
  };
  const { value: page, error } = usePolledQuery(
    (signal) => fetchJson(path, { ...filterQuery, limit, first: isLive ? "newest" : "oldest" }, signal),
    [JSON.stringify(filterQuery), limit, reloadKey],
    isOngoing ? (POLL_INTERVAL_MS * limit) / INITIAL_LIMIT : null,
  );
  const knownLabels = useMemo(() => new Set(), []);
  for (const { label } of page?.items ?? []) if (label) knownLabels.add(label);

  const createFilterSetter = (key) => (value) => {
    setFilters((previousFilters) => ({ ...previousFilters, [key]: value }));
    setLimit(INITIAL_LIMIT);
  };
  const downloadCsv = () => downloadFile(path, "events.csv", { query: { ...filterQuery, format: "csv" } });
  const footer =
    limit < MAX_EXPANDABLE_LIMIT
      ? html`<button class="borderless grow" onClick=${() => setLimit(2 * limit)}>Show more</button>`
      : html`<small>Export the events to see the rest.</small>`;
  const emptyText = Object.values(filters).some(Boolean) ? "No event matches." : undefined;
  return html`<${Card} title="Events">
    <div class="filters">
      ${children}
      <${SelectField} label="Kind of event" options=${Object.entries(TYPE_LABELS)} value=${filters.type}
        onChange=${createFilterSetter("type")} />
      <${TextField} label="Class" placeholder="All" suggestions=${[...knownLabels].sort()} onCommit=${createFilterSetter("label")} />
      ${isLive &&
      html`<${TextField} label="From" type="datetime-local" max="9999-12-31T00:00" onCommit=${createFilterSetter("since")} />
        <${TextField} label="To" type="datetime-local" max="9999-12-31T00:00" onCommit=${createFilterSetter("until")} />
        <button disabled=${isPending} onClick=${() => runAction(downloadCsv)}>Download CSV</button>`}
    </div>
    <${ErrorMessage} error=${downloadError} />
    <${QueryStatus} value=${page} error=${error} />
    ${page &&
    html`<${EventList} events=${page.items} ...${{ isLive, showsSource, emptyText }} onSelect=${onSeek && ((event) => onSeek(event.time))}>
      ${page.next_cursor && html`<li>${footer}</li>`}
    <//>`}
  <//>`;
}
