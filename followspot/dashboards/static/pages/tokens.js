// #/tokens: creates, lists and revokes named tokens.

import { Card, EmptyState, ErrorMessage, QueryStatus } from "../components/common.js";
import { ConfirmButton } from "../components/confirm-button.js";
import { fetchJson, sendJson, sendRequest } from "../lib/api.js";
import { formatDate } from "../lib/format.js";
import { useAction, useQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useState } from "../vendor/hooks.js";

const SCOPE_TEXTS = { read: "Read only", write: "Read and change" };

function TokenForm({ onCreated }) {
  const { runAction, isPending, error } = useAction();

  function handleSubmit(event) {
    event.preventDefault();
    const form = event.target;
    runAction(async () => {
      onCreated(await sendJson("POST", "/v1/tokens", Object.fromEntries(new FormData(form))));
      form.reset();
    });
  }

  return html`<form onSubmit=${handleSubmit}>
    <div class="filters">
      <label>Name <input name="name" required maxlength="100" autocomplete="off" /></label>
      <label>Access <select name="scope">
        ${Object.entries(SCOPE_TEXTS).map(([scope, text]) => html`<option value=${scope}>${text}</option>`)}
      </select></label>
      <button class="primary" disabled=${isPending}>Create token</button>
    </div>
    <${ErrorMessage} error=${error} />
  </form>`;
}

function TokenRow({ token, onRevoked }) {
  const { runAction, isPending, error } = useAction();

  function revokeToken() {
    runAction(async () => {
      await sendRequest(`/v1/tokens/${token.id}`, { method: "DELETE" });
      onRevoked();
    });
  }

  return html`<li>
    <span class="grow">${token.name} <small>${SCOPE_TEXTS[token.scope]} · ${formatDate(token.created)}</small></span>
    <${ErrorMessage} error=${error} />
    <${ConfirmButton} class="danger" disabled=${isPending} label="Revoke" title="Revoke “${token.name}”?"
      confirmLabel="Revoke for good" onConfirm=${revokeToken}>Whatever uses it loses access at once.<//>
  </li>`;
}

export function TokensPage() {
  const [createdToken, setCreatedToken] = useState();
  const [revokedCount, setRevokedCount] = useState(0);
  const { value: page, error } = useQuery(
    (signal) => fetchJson("/v1/tokens", {}, signal),
    [createdToken, revokedCount],
  );
  if (!page) return html`<${QueryStatus} error=${error} />`;
  const isSecretShown = page.items.some((token) => token.id === createdToken?.id);
  const handleRevoked = () => setRevokedCount((count) => count + 1);
  return html`<header class="title"><h1>Tokens</h1></header>
    <div class="equal-columns"><${Card} title="New token">
      <${TokenForm} onCreated=${setCreatedToken} />
      ${isSecretShown &&
      html`<label>
        Copy the token “${createdToken.name}” now. It is not shown again.
        <input readonly value=${createdToken.token} onFocus=${(event) => event.target.select()} />
      </label>`}
    <//>
    <${Card} title="Named tokens">
      ${page.items.length
        ? html`<ul class="list tokens">
            ${page.items.map((token) => html`<${TokenRow} key=${token.id} token=${token} onRevoked=${handleRevoked} />`)}
          </ul>`
        : html`<${EmptyState}>Give each person or program a token of its own, so that it can be revoked alone.<//>`}
    <//></div>`;
}
