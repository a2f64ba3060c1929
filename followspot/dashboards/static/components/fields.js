// Labelled form fields, which pass their value instead of the event.

import { html } from "../lib/html.js";
import { useId, useState } from "../vendor/hooks.js";

/**
 * `onChange` receives the text at each keystroke. `onCommit` receives it once it is complete; `value` is
 * then only the initial text. `suggestions` are offered in a list. Other props go to the input.
 */
export function TextField({ label, value, hint, suggestions, onChange, onCommit, ...attributes }) {
  const id = useId();
  const [initialValue] = useState(value);
  const valueProps = onCommit
    ? { defaultValue: initialValue, onChange: (event) => onCommit(event.target.value) }
    : { value: value ?? "", onInput: (event) => onChange(event.target.value) };
  return html`<div class="field">
    <label for=${id}>${label}</label>
    <input id=${id} autocomplete="off" spellcheck=${false} list=${suggestions && `${id}-list`} ...${valueProps} ...${attributes} />
    ${suggestions && html`<datalist id="${id}-list">${suggestions.map((text) => html`<option value=${text} />`)}</datalist>`}
    ${hint && html`<small>${hint}</small>`}
  </div>`;
}

/** `onChange` receives a number, or undefined for an empty field. */
export const NumberField = ({ value, onChange, ...props }) =>
  html`<${TextField} type="number" step="any" min="0" value=${value ?? ""} ...${props}
    onCommit=${(text) => onChange(text === "" ? undefined : Number(text))} />`;

/** `options` is a list of [value, text]. */
export function SelectField({ label, options, value, onChange }) {
  const id = useId();
  return html`<div class="field">
    <label for=${id}>${label}</label>
    <select id=${id} value=${value} onChange=${(event) => onChange(event.target.value)}>
      ${options.map(([optionValue, text]) => html`<option value=${optionValue}>${text}</option>`)}
    </select>
  </div>`;
}

export const CheckboxField = ({ label, value, onChange }) =>
  html`<label class="checkbox">
    <input type="checkbox" checked=${Boolean(value)} onChange=${(event) => onChange(event.target.checked)} />${label}
  </label>`;
