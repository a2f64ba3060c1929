// Download buttons for a source's rows and events, the job's pipeline, and the files that its sinks wrote.

import { downloadFile, fetchJson } from "../lib/api.js";
import { useAction, useQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { Card, ErrorMessage } from "./common.js";

const MAX_LISTED_FILES = 20;

export function ExportPanel({ jobId, source, reloadKey }) {
  const { runAction, isPending, error } = useAction();
  const { value: files } = useQuery((signal) => fetchJson(`/v1/jobs/${jobId}/files`, {}, signal), [reloadKey]);

  function renderButton(label, route, fileName, query) {
    const handleClick = () => runAction(() => downloadFile(`/v1/jobs/${jobId}/${route}`, fileName, { query }));
    return html`<button disabled=${isPending} onClick=${handleClick}>${label}</button>`;
  }

  function renderTableButton(label, route, format) {
    const fileName = `${source.name.replaceAll("/", "-")}-${route}.${format}`;
    return renderButton(label, route, fileName, { source: source.name, format });
  }

  function renderFileButton({ path }) {
    const segments = path.split("/");
    return renderButton(path, `files/${segments.map(encodeURIComponent).join("/")}`, segments.at(-1));
  }

  return html`<${Card} title="Export">
    <div class="inline wrap">
      ${renderTableButton("Trajectories, CSV", "trajectories", "csv")}
      ${renderTableButton("Events, CSV", "events", "csv")}
      ${renderTableButton("Trajectories, JSON Lines", "trajectories", "jsonl")}
      ${renderButton("Pipeline, YAML", "pipeline", "pipeline.yaml", { format: "yaml" })}
      ${files?.slice(0, MAX_LISTED_FILES).map(renderFileButton)}
    </div>
    <${ErrorMessage} error=${error} />
  <//>`;
}
