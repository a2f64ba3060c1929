// The state and health of each of a job's sources. `onSelect` receives a source's name.

import { formatLag, formatSourceFps } from "../lib/format.js";
import { html } from "../lib/html.js";
import { Card, StateBadge } from "./common.js";

const MAX_LISTED_SOURCES = 500;

export const SourceTable = ({ sources, selectedSource, onSelect }) =>
  html`<${Card} title="Sources">
    <div class="scroll">
      <table>
        <thead><tr><th>Name</th><th>State</th><th>fps</th><th>Lag</th><th>Dropped</th><th>Reconnects</th><th>Warnings</th></tr></thead>
        <tbody>
          ${sources.slice(0, MAX_LISTED_SOURCES).map(
            (source) => html`<tr key=${source.name} aria-current=${source === selectedSource}>
              <td><button class="borderless" onClick=${() => onSelect(source.name)}>${source.name}</button></td>
              <td><${StateBadge} state=${source.state} /></td>
              <td>${formatSourceFps(source)}</td>
              <td>${formatLag(source.lag_seconds)}</td>
              <td>${source.dropped_frames}</td>
              <td>${source.reconnects}</td>
              <td>${source.warnings.length}</td>
            </tr>`,
          )}
        </tbody>
      </table>
    </div>
  <//>`;
