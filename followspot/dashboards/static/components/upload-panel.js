// Uploads a video, and lists the earlier uploads, newest first. `onSelect` receives `{ uri, name }`.

import { fetchAllItems, fetchJson, sendRequest } from "../lib/api.js";
import { formatDate, formatFileSize } from "../lib/format.js";
import { useAction, useQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { uploadVideo } from "../lib/upload.js";
import { useState } from "../vendor/hooks.js";
import { Card, ErrorMessage } from "./common.js";
import { ConfirmButton } from "./confirm-button.js";

/** Return an upload's name, without the unique prefix that the server gives it. */
const getDisplayName = ({ name }) => name.replace(/^[\da-f]{6}-/, "");

function UploadRow({ upload, onSelect, onDelete }) {
  const name = getDisplayName(upload);
  return html`<li>
    <button class="row grow" onClick=${() => onSelect({ uri: upload.uri, name })}>
      <span class="grow">${name}<small>${formatDate(upload.modified)} · ${formatFileSize(upload.bytes)}</small></span>
    </button>
    <${ConfirmButton} class="borderless" label="✕" aria-label="Delete ${name}" title="Delete “${name}”?"
      confirmLabel="Delete for good" onConfirm=${onDelete}>
      The server's copy is removed. Jobs that used it keep their results, but cannot be played, corrected or run again.
    <//>
  </li>`;
}

export function UploadPanel({ onSelect }) {
  const { runAction, isPending, error } = useAction();
  const [progress, setProgress] = useState(null);
  const [reloadCount, setReloadCount] = useState(0);
  const { value: uploads = [] } = useQuery(
    (signal) => fetchAllItems("/v1/media", { folder: "upload:" }, signal),
    [reloadCount],
  );

  async function sendFile(file) {
    const { max_bytes: maxBytes } = await fetchJson("/v1/uploads");
    if (file.size > maxBytes) {
      throw new Error(`This file has ${formatFileSize(file.size)}, and the server has room for ${formatFileSize(maxBytes)}.`);
    }
    setProgress(0);
    const upload = await uploadVideo(file, setProgress).finally(() => setProgress(null));
    onSelect({ uri: upload.uri, name: getDisplayName(upload) });
  }

  function startUpload(file) {
    if (file && !isPending) runAction(() => sendFile(file));
  }

  async function deleteUpload({ name }) {
    await sendRequest(`/v1/uploads/${encodeURIComponent(name)}`, { method: "DELETE" });
    setReloadCount((count) => count + 1);
  }

  function handleDrop(event) {
    event.preventDefault();
    startUpload(event.dataTransfer.files[0]);
  }

  function handleFileChange({ target: input }) {
    startUpload(input.files[0]);
    // Otherwise choosing the same file again, after an error, would not be a change.
    input.value = "";
  }

  return html`<${Card} title="A recording on this computer">
    <label class="drop-zone" onDragOver=${(event) => event.preventDefault()} onDrop=${handleDrop}>
      ${progress === null ? "Drop a video here, or choose one" : html`<progress value=${progress} aria-label="Upload" />`}
      <input type="file" class="visually-hidden" disabled=${isPending} onChange=${handleFileChange} />
    </label>
    <${ErrorMessage} error=${error} />
    <ul class="list files">
      ${uploads.map(
        (upload) => html`<${UploadRow} key=${upload.uri} upload=${upload} onSelect=${onSelect}
          onDelete=${() => runAction(() => deleteUpload(upload))} />`,
      )}
    </ul>
  <//>`;
}
