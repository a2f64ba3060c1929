// #/events: the events of all cameras.

import { QueryStatus } from "../components/common.js";
import { EventBrowser } from "../components/event-browser.js";
import { SelectField } from "../components/fields.js";
import { fetchJson } from "../lib/api.js";
import { useQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useState } from "../vendor/hooks.js";

export function EventsPage() {
  const [cameraId, setCameraId] = useState("all");
  const { value: list, error } = useQuery((signal) => fetchJson("/v1/cameras", {}, signal), []);
  if (!list) return html`<${QueryStatus} error=${error} />`;
  const cameraOptions = [["all", "All"], ...list.items.map(({ id, name }) => [id, name])];
  return html`<div class="camera-view">
    <${EventBrowser} path="/v1/events" query=${{ camera: cameraId }} isLive isOngoing showsSource>
      <${SelectField} label="Camera" options=${cameraOptions} value=${cameraId} onChange=${setCameraId} />
    <//>
  </div>`;
}
