// #/jobs: the paginated list of jobs, polled while the page is visible.

import { EmptyState, ErrorMessage, QueryStatus, StateBadge } from "../components/common.js";
import { JobActions } from "../components/job-actions.js";
import { JobNoticeSummary } from "../components/job-notices.js";
import { JobProgress } from "../components/job-progress.js";
import { fetchJson } from "../lib/api.js";
import { formatCount, formatDate, getJobDisplayState } from "../lib/format.js";
import { usePolledQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useState } from "../vendor/hooks.js";

const POLL_INTERVAL_MS = 1500;

const JobRow = ({ job, onChange }) =>
  html`<li>
    <div>
      <a href="#/jobs/${job.id}">${job.name}</a>
      <small>${formatCount(job.source_count, job.live ? "camera" : "recording")} · ${formatDate(job.created)}</small>
    </div>
    <div><${StateBadge} state=${getJobDisplayState(job)} /></div>
    <div><${JobProgress} job=${job} /></div>
    <${JobActions} job=${job} onStopped=${onChange} onDeleted=${onChange} />
    <${ErrorMessage} error=${job.error} />
    <${JobNoticeSummary} job=${job} />
  </li>`;

export function JobListPage() {
  const [cursorStack, setCursorStack] = useState([]);
  const cursor = cursorStack.at(-1);
  const { value: page, error, reload: reloadJobs } = usePolledQuery(
    (signal) => fetchJson("/v1/jobs", { cursor }, signal),
    [cursor],
    POLL_INTERVAL_MS,
  );

  if (!page) return html`<${QueryStatus} error=${error} />`;
  if (!page.items.length && !cursor) {
    return html`<div class="card empty-page">
      <${EmptyState} title="There are no jobs yet">
        A job follows and counts what is in a recording.
        <a class="button primary" href="#/new">Start a job</a>
      <//>
    </div>`;
  }
  return html`<header class="title">
      <h1>Jobs</h1>
      <span class="grow" />
      <a class="button primary" href="#/new">Start a job</a>
    </header>
    <${ErrorMessage} error=${error} />
    <ul class="card jobs">
      ${page.items.map((job) => html`<${JobRow} key=${job.id} job=${job} onChange=${reloadJobs} />`)}
    </ul>
    <div class="actions">
      ${cursor && html`<button onClick=${() => setCursorStack(cursorStack.slice(0, -1))}>Newer</button>`}
      ${page.next_cursor &&
      html`<button onClick=${() => setCursorStack([...cursorStack, page.next_cursor])}>Older</button>`}
    </div>`;
}
