// Entry point: the navigation bar, and routing from the URL fragment to a page.

import { LinkGroup } from "./components/common.js";
import { consumeUrlToken, hasToken, setToken, TOKEN_CHANGE_EVENT } from "./lib/auth.js";
import { html } from "./lib/html.js";
import { restoreTheme, toggleTheme } from "./lib/theme.js";
import { CameraWallPage } from "./pages/camera-wall.js";
import { CameraPage } from "./pages/camera.js";
import { EventsPage } from "./pages/events.js";
import { JobListPage } from "./pages/job-list.js";
import { JobPage } from "./pages/job.js";
import { LoginPage } from "./pages/login.js";
import { NewCameraPage } from "./pages/new-camera.js";
import { NewJobPage } from "./pages/new-job.js";
import { TokensPage } from "./pages/tokens.js";
import { useEffect, useState } from "./vendor/hooks.js";
import { render } from "./vendor/preact.js";

const SECTION_TITLES = { cameras: "Cameras", events: "Events", jobs: "Jobs", new: "New job", tokens: "Tokens" };

/** Return the route in a fragment such as `#/cameras/ID/counts`, and whether a token is stored. */
function readAppState() {
  const [section, id = "", view] = location.hash.slice(2).split("/");
  return { section, id: /^\w+$/.test(id) ? id : undefined, view, isSignedIn: hasToken() };
}

function renderPage({ section, id, view, isSignedIn }) {
  if (!isSignedIn) return html`<${LoginPage} />`;
  if (section === "new") return html`<${NewJobPage} key=${id ?? ""} fromJob=${id} />`;
  if (section === "jobs") return id ? html`<${JobPage} key=${id} jobId=${id} />` : html`<${JobListPage} />`;
  if (section === "cameras" && id === "new") return html`<${NewCameraPage} />`;
  if (section === "cameras" && id) return html`<${CameraPage} key=${id} cameraId=${id} view=${view} />`;
  if (section === "events") return html`<${EventsPage} />`;
  if (section === "tokens") return html`<${TokensPage} />`;
  return html`<${CameraWallPage} />`;
}

function App() {
  const [state, setState] = useState(readAppState);
  useEffect(() => {
    function updateState() {
      consumeUrlToken();
      setState(readAppState());
    }
    for (const type of ["hashchange", TOKEN_CHANGE_EVENT, "storage"]) addEventListener(type, updateState);
    updateState();
  }, []);
  const { section, isSignedIn } = state;
  return html`<nav>
      <a class="brand" href="#/"><img src="static/icon.svg" alt="" />followspot</a>
      ${isSignedIn && html`<${LinkGroup} prefix="#/" titles=${SECTION_TITLES} current=${section} />`}
      <span class="grow" />
      <button class="borderless" onClick=${toggleTheme}>Theme</button>
      ${isSignedIn && html`<button class="borderless" onClick=${() => setToken(null)}>Sign out</button>`}
    </nav>
    <main>${renderPage(state)}</main>`;
}

consumeUrlToken();
restoreTheme();
render(html`<${App} />`, document.body);
