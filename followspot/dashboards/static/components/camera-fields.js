// The groups of a camera's settings. Each passes the changed keys to `onChange`.

import { html } from "../lib/html.js";
import { CheckboxField, NumberField, SelectField, TextField } from "./fields.js";

const TIME_ZONES = ["UTC", ...Intl.supportedValuesOf("timeZone")];
const CLIP_EVENT_OPTIONS = [
  ["", "Every event"],
  ["crossed,enter,dwell", "Lines and zones"],
  ["started", "New targets"],
];
const RECEIVER_TYPES = {
  webhook: { title: "Webhook", placeholder: "https://example.org/events" },
  mqtt: { title: "MQTT broker", placeholder: "mqtt://user:password@192.168.1.10" },
};
const SECRET_HINT = "*** keeps the stored part. To change the password, type it over the first ***.";

export function ConnectionFields({ settings, onChange }) {
  const isSecure = /^\s*(rtsps|https):/i.test(settings.uri);
  return html`<${TextField} label="Name" required maxlength="100" placeholder="Front door" value=${settings.name}
      onChange=${(name) => onChange({ name })} />
    <${TextField} label="Camera URL" required pattern="\\s*[a-zA-Z]+://.+" placeholder="rtsp://user:password@192.168.1.20/stream"
      value=${settings.uri} hint=${settings.uri.includes("***") && SECRET_HINT} onChange=${(uri) => onChange({ uri: uri.trim() })} />
    ${isSecure &&
    html`<${CheckboxField} label="Accept a self-signed certificate" value=${!settings.verify_tls}
      onChange=${(isAccepted) => onChange({ verify_tls: !isAccepted })} />`}
    <${TextField} label="Time zone" suggestions=${TIME_ZONES} placeholder="UTC" value=${settings.time_zone}
      hint="Counts follow this zone's hours and days." onChange=${(zone) => onChange({ time_zone: zone || null })} />
    <${NumberField} label="Frames to analyse each second" placeholder="All" value=${settings.analysis_fps}
      onChange=${(fps) => onChange({ analysis_fps: fps ?? null })} />`;
}

function ClipOptions({ clips, onChange }) {
  const eventTypes = clips.events?.join() ?? "";
  const isPreset = CLIP_EVENT_OPTIONS.some(([types]) => types === eventTypes);
  const eventOptions = isPreset ? CLIP_EVENT_OPTIONS : [...CLIP_EVENT_OPTIONS, [eventTypes, clips.events.join(", ")]];
  const renderNumber = (key, label, placeholder) =>
    html`<${NumberField} ...${{ label, placeholder }} value=${clips[key]} onChange=${(value) => onChange({ [key]: value })} />`;
  return html`<${SelectField} label="Clips of" options=${eventOptions} value=${eventTypes}
      onChange=${(types) => onChange({ events: types ? types.split(",") : null })} />
    <div class="field-grid">
      ${renderNumber("before_seconds", "Seconds before", "5")} ${renderNumber("after_seconds", "Seconds after", "5")}
      ${renderNumber("keep_days", "Days to keep", "14")} ${renderNumber("max_gigabytes", "Gigabytes at most", "10")}
    </div>`;
}

export const ClipFields = ({ settings: { clips }, onChange }) =>
  html`<${CheckboxField} label="Keep a video clip of each event" value=${clips}
      onChange=${(isEnabled) => onChange({ clips: isEnabled ? {} : null })} />
    ${clips
      ? html`<${ClipOptions} clips=${clips} onChange=${(changes) => onChange({ clips: { ...clips, ...changes } })} />`
      : html`<small>No video is recorded.</small>`}`;

function ReceiverRow({ sink, onChange, onRemove }) {
  const { title = sink.type, placeholder } = RECEIVER_TYPES[sink.type] ?? {};
  return html`<div class="receiver">
    ${placeholder
      ? html`<${TextField} label=${title} required placeholder=${placeholder} value=${sink.url}
          onChange=${(url) => onChange({ ...sink, url: url.trim() })} />`
      : html`<span class="field">${title}</span>`}
    <button type="button" class="borderless" aria-label="Remove ${title}" onClick=${onRemove}>✕</button>
    ${sink.type === "mqtt" &&
    html`<${CheckboxField} label="Show this camera in Home Assistant" value=${sink.home_assistant}
      onChange=${(isShown) => onChange({ ...sink, home_assistant: isShown })} />`}
  </div>`;
}

export const ReceiverFields = ({ settings: { sinks }, onChange }) =>
  html`${sinks.map(
      (sink, index) => html`<${ReceiverRow} sink=${sink} onChange=${(edited) => onChange({ sinks: sinks.with(index, edited) })}
        onRemove=${() => onChange({ sinks: sinks.toSpliced(index, 1) })} />`,
    )}
    <div class="inline wrap">
      ${Object.entries(RECEIVER_TYPES).map(
        ([type, { title }]) =>
          html`<button type="button" onClick=${() => onChange({ sinks: [...sinks, { type, url: "" }] })}>+ ${title}</button>`,
      )}
    </div>`;
