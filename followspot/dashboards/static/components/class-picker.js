// A choice of class labels, as toggle buttons.

import { html } from "../lib/html.js";
import { useId, useState } from "../vendor/hooks.js";

/** A field for a label that has no button yet. It suggests `labels`, and accepts only those if there are any. */
function OtherClassInput({ labels, onAdd }) {
  const listId = useId();

  function handleChange({ target: input }) {
    const text = input.value.trim();
    const label = labels.length ? labels.find((known) => known.toLowerCase() === text.toLowerCase()) : text;
    input.setCustomValidity(text && !label ? `The detector has no class “${text}”.` : "");
    if (!input.reportValidity() || !text) return;
    input.value = "";
    onAdd(label);
  }

  return html`<input class="chip" list=${listId} placeholder="Other…" aria-label="Another class" maxlength="100"
      onChange=${handleChange} onInput=${(event) => event.target.setCustomValidity("")} />
    <datalist id=${listId}>${labels.map((label) => html`<option value=${label} />`)}</datalist>`;
}

/** `onChange` receives the new `selected` labels. With `otherLabels`, more than `options` can be chosen. */
export function ClassPicker({ label, options, selected, otherLabels, onChange, children }) {
  // A label that was added and then switched off keeps its button.
  const [deselectedLabels, setDeselectedLabels] = useState([]);
  const labels = [...new Set([...options, ...[...selected, ...deselectedLabels].sort()])];

  function toggleLabel(toggledLabel) {
    setDeselectedLabels([...deselectedLabels, toggledLabel]);
    onChange(labels.filter((other) => selected.includes(other) !== (other === toggledLabel)));
  }

  return html`<div class="chips" role="group" aria-label=${label}>
    ${children}
    ${labels.map(
      (option) => html`<button type="button" key=${option} class="chip" aria-pressed=${selected.includes(option)}
        onClick=${() => toggleLabel(option)}>${option}</button>`,
    )}
    ${otherLabels &&
    html`<${OtherClassInput} labels=${otherLabels} onAdd=${(added) => onChange([...new Set([...selected, added])])} />`}
  </div>`;
}
