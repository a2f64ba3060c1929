// Selection of a recording: a file on the server or an upload. `onSelect` receives `{ uri, name }`.

import { fetchAllItems } from "../lib/api.js";
import { formatDate, formatFileSize } from "../lib/format.js";
import { useQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useState } from "../vendor/hooks.js";
import { Card, EmptyState, QueryStatus } from "./common.js";
import { UploadPanel } from "./upload-panel.js";

const MAX_LISTED_ENTRIES = 300;
const MAX_ENTRIES_WITHOUT_FILTER = 12;

/** Return `text` for a comparison that ignores case and how accents are encoded. */
const normalizeText = (text) => text.normalize().toLowerCase();

function MediaEntry({ entry, onOpenDirectory, onSelect }) {
  const name = entry.name.normalize();
  const isDirectory = entry.kind === "folder";
  const handleClick = () => (isDirectory ? onOpenDirectory(entry.uri) : onSelect({ uri: entry.uri, name }));
  return html`<li>
    <button class="row ${entry.kind}" onClick=${handleClick}>
      <span class="grow">${name}${!isDirectory && html`<small>${formatDate(entry.modified)} · ${formatFileSize(entry.bytes)}</small>`}</span>
    </button>
  </li>`;
}

const MediaList = ({ entries, ...handlers }) =>
  html`<ul class="list files">
    ${entries.map((entry) => html`<${MediaEntry} key=${entry.uri} entry=${entry} ...${handlers} />`)}
  </ul>`;

function MediaBrowser({ onSelect }) {
  const [directory, setDirectory] = useState("");
  const [filterText, setFilterText] = useState("");
  const { value: entries, error } = useQuery(
    (signal) => fetchAllItems("/v1/media", { folder: directory, limit: 5000 }, signal),
    [directory],
  );

  function openDirectory(uri) {
    setDirectory(uri);
    setFilterText("");
  }

  const segments = directory.split("/").filter(Boolean);
  const matches = entries?.filter((entry) => normalizeText(entry.name).includes(normalizeText(filterText)));
  const filterInput =
    entries?.length > MAX_ENTRIES_WITHOUT_FILTER &&
    html`<input type="search" placeholder="Filter" aria-label="Filter" value=${filterText}
      onInput=${(event) => setFilterText(event.target.value)} />`;
  return html`<${Card} title="A recording on the server" headerContent=${filterInput}>
    <p class="breadcrumbs">
      ${["Media root", ...segments].map(
        (label, depth) =>
          html`<button class="borderless" onClick=${() => openDirectory(segments.slice(0, depth).join("/"))}>${label}</button>`,
      )}
    </p>
    <${QueryStatus} value=${entries} error=${error} />
    ${matches?.length === 0 &&
    html`<${EmptyState} title="No videos here">The server reads the folder that --media-root names.<//>`}
    ${matches &&
    html`<${MediaList} entries=${matches.slice(0, MAX_LISTED_ENTRIES)} onOpenDirectory=${openDirectory} onSelect=${onSelect} />`}
    ${matches?.length > MAX_LISTED_ENTRIES &&
    html`<small>Filter to find the other ${matches.length - MAX_LISTED_ENTRIES}.</small>`}
  <//>`;
}

const CameraLink = () =>
  html`<${Card} title="A camera">
    <p>A camera runs continuously, and can be edited and paused.</p>
    <p class="inline"><a class="button" href="#/cameras/new">Add a camera</a></p>
  <//>`;

export const SourcePicker = ({ onSelect }) =>
  html`<header class="title"><h1>What do you want to watch?</h1></header>
    <div class="equal-columns">
      <${MediaBrowser} onSelect=${onSelect} />
      <div class="stack"><${UploadPanel} onSelect=${onSelect} /><${CameraLink} /></div>
    </div>`;
