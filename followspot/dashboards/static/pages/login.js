// The sign-in form, which replaces every page while no token is stored.

import { ErrorMessage } from "../components/common.js";
import { sendRequest } from "../lib/api.js";
import { setToken } from "../lib/auth.js";
import { useAction } from "../lib/hooks.js";
import { html } from "../lib/html.js";

/** Store `token` if the server accepts it. */
async function signIn(token) {
  try {
    await sendRequest("/v1/jobs", { query: { limit: 1 }, headers: { Authorization: `Bearer ${token}` } });
  } catch (error) {
    throw error.status === 401 ? new Error("That is not this server's token.") : error;
  }
  setToken(token);
}

export function LoginPage() {
  const { runAction, isPending, error } = useAction();

  function handleSubmit(event) {
    event.preventDefault();
    const token = new FormData(event.target).get("token").trim();
    runAction(() => signIn(token));
  }

  return html`<form class="card login" onSubmit=${handleSubmit}>
    <h1>Sign in</h1>
    <p>
      Open the link that <code>followspot serve</code> printed, or paste the token. It is in the file <code>token</code> in the server's data folder.
    </p>
    <label>Token <input name="token" type="password" pattern="\\s*[!-~]+\\s*" required autocomplete="off" /></label>
    <${ErrorMessage} error=${error} />
    <button class="primary" disabled=${isPending}>Sign in</button>
  </form>`;
}
