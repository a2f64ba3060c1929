// #/jobs/ID: a job's status, its sources, and the live or review view of the selected source.

import { EmptyState, ErrorMessage, QueryStatus, StateBadge, ToggleGroup } from "../components/common.js";
import { JobActions } from "../components/job-actions.js";
import { JobNotices } from "../components/job-notices.js";
import { JobProgress } from "../components/job-progress.js";
import { LiveView } from "../components/live-view.js";
import { ReviewView } from "../components/review-view.js";
import { SourceTable } from "../components/source-table.js";
import { fetchJson } from "../lib/api.js";
import { getJobDisplayState } from "../lib/format.js";
import { usePolledQuery, useQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useEffect, useState } from "../vendor/hooks.js";

const POLL_INTERVAL_MS = 700;
const TERMINAL_STATES = ["succeeded", "failed", "stopped"];
const VIEW_LABELS = { live: "Live", review: "Review" };

/** Return the job, which is reloaded while it runs or has events to deliver. */
function useJob(jobId) {
  const [isFinal, setIsFinal] = useState(false);
  const { value: job, error, reload } = usePolledQuery(
    (signal) => fetchJson(`/v1/jobs/${jobId}`, {}, signal),
    [jobId],
    isFinal ? null : POLL_INTERVAL_MS,
  );
  useEffect(() => setIsFinal(Boolean(job?.finished && !job.undelivered_events)), [job]);
  return { job, error, reload };
}

function navigateToJobList() {
  location.hash = "#/jobs";
}

export function JobPage({ jobId }) {
  const { job, error, reload } = useJob(jobId);
  const [sourceName, setSourceName] = useState();
  const [view, setView] = useState("live");
  const source = job?.sources.find(({ name }) => name === sourceName) ?? job?.sources[0];
  const { value: markings = [] } = useQuery(
    (signal) => (source ? fetchJson(`/v1/jobs/${jobId}/markings`, { source: source.name }, signal) : []),
    [source?.name],
  );
  if (error?.status === 404) {
    return html`<div class="card empty-page">
      <${EmptyState} title="There is no such job">It may have been deleted. <a class="button" href="#/jobs">All jobs</a><//>
    </div>`;
  }
  if (!job) return html`<${QueryStatus} error=${error} />`;

  const hasSourceEnded = TERMINAL_STATES.includes(source.state);
  const jobError = source.state === "failed" ? source.error : job.error;
  const hasMultipleSources = job.sources.length > 1;
  const viewProps = { key: source.name, jobId, source, markings };
  return html`<header class="title">
      <h1>${job.name}</h1>
      <${StateBadge} state=${getJobDisplayState(job)} />
      <div class="progress"><${JobProgress} job=${job} /></div>
      <span class="grow" />
      ${hasMultipleSources &&
      html`<select aria-label="Source" value=${source.name} onChange=${(event) => setSourceName(event.target.value)}>
        ${job.sources.map(({ name }) => html`<option value=${name}>${name}</option>`)}
      </select>`}
      ${!hasSourceEnded && html`<${ToggleGroup} label="View" options=${VIEW_LABELS} value=${view} onChange=${setView} />`}
      <${JobActions} job=${job} onStopped=${reload} onDeleted=${navigateToJobList}>
        <a class="button" href="#/new/${jobId}">Edit and run again</a>
      <//>
    </header>
    <${ErrorMessage} error=${error} />
    <${ErrorMessage} error=${jobError} />
    <${JobNotices} job=${job} source=${source} shownError=${jobError} />
    <div class="stack">
      ${hasSourceEnded || view === "review"
        ? html`<${ReviewView} ...${viewProps} reloadKey=${`${source.state} ${job.state}`} isTracking=${!hasSourceEnded} />`
        : html`<${LiveView} ...${viewProps} basePath=${`/v1/jobs/${jobId}`} sourceName=${source.name} />`}
      ${hasMultipleSources &&
      html`<${SourceTable} sources=${job.sources} selectedSource=${source} onSelect=${setSourceName} />`}
    </div>`;
}
