// The Stop and Delete buttons of a job, after any `children`.

import { sendRequest } from "../lib/api.js";
import { useAction } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { ErrorMessage } from "./common.js";
import { ConfirmButton } from "./confirm-button.js";

export function JobActions({ job, onStopped, onDeleted, children }) {
  const { runAction, isPending, error } = useAction();

  async function stopJob() {
    await sendRequest(`/v1/jobs/${job.id}/stop`, { method: "POST" });
    onStopped();
  }

  async function deleteJob() {
    await sendRequest(`/v1/jobs/${job.id}`, { method: "DELETE" });
    onDeleted();
  }

  return html`<div class="actions">
    <${ErrorMessage} error=${error} />
    ${children}
    ${!job.finished &&
    html`<${ConfirmButton} disabled=${isPending} label="Stop" title="Stop “${job.name}”?" confirmLabel="Stop for good"
      onConfirm=${() => runAction(stopJob)}>
      A stopped job cannot be resumed. Its results so far stay.
    <//>`}
    <${ConfirmButton} class="danger" disabled=${isPending} label="Delete" title="Delete “${job.name}”?"
      confirmLabel="Delete for good" onConfirm=${() => runAction(deleteJob)}>
      Its trajectories, events and files are removed for good. The footage stays.
    <//>
  </div>`;
}
