// Small presentational components that every page uses.

import { formatMessage, getTargetColor } from "../lib/format.js";
import { html } from "../lib/html.js";

/** `error` is an Error or a string. Renders nothing without one. */
export const ErrorMessage = ({ error }) =>
  error && html`<p class="error-message" role="alert">${formatMessage(error.message ?? error)}</p>`;

/** Renders a query's error, or a spinner until it has a value. */
export function QueryStatus({ value, error, text = "Loading…" }) {
  if (error) return html`<${ErrorMessage} error=${error} />`;
  return !value && html`<p class="empty" role="status"><span class="spinner" /> ${text}</p>`;
}

export const CornerSpinner = () => html`<span class="spinner corner" role="status" aria-label="Loading" />`;

export const EmptyState = ({ title, children }) =>
  html`<div class="empty">${title && html`<strong>${title}</strong>`}${children}</div>`;

export const StateBadge = ({ state }) => html`<span class="badge ${state}">${state}</span>`;

export const Card = ({ title, headerContent, children }) =>
  html`<section class="card" aria-label=${title}>
    <header><h2>${title}</h2>${headerContent}</header>
    ${children}
  </section>`;

export const TargetSwatch = ({ name }) => html`<i class="swatch" style=${{ background: getTargetColor(name) }} />`;

/** A row of buttons of which one is pressed. `options` maps each value to its text. */
export const ToggleGroup = ({ label, options, value, onChange }) =>
  html`<div class="toggle-group" role="group" aria-label=${label}>
    ${Object.entries(options).map(
      ([optionValue, text]) =>
        html`<button type="button" aria-pressed=${optionValue === value} onClick=${() => onChange(optionValue)}>
          ${text}
        </button>`,
    )}
  </div>`;

/** A row of links. `titles` maps each path under `prefix` to its text. The first is the default `current`. */
export function LinkGroup({ prefix, titles, current }) {
  const currentPath = Object.hasOwn(titles, current) ? current : Object.keys(titles)[0];
  return html`<div class="link-group">
    ${Object.entries(titles).map(
      ([path, title]) => html`<a href=${prefix + path} aria-current=${path === currentPath && "page"}>${title}</a>`,
    )}
  </div>`;
}
