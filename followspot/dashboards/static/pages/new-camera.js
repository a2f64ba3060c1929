// #/cameras/new: the form that adds a camera. Its lines and zones are drawn once it has a frame.

import { ClipFields, ConnectionFields } from "../components/camera-fields.js";
import { Card, ErrorMessage } from "../components/common.js";
import { DetectorProgress, FinderForm } from "../components/finder-form.js";
import { sendJson } from "../lib/api.js";
import { useDetector } from "../lib/detector.js";
import { useAction } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useState } from "../vendor/hooks.js";

const createSettings = () => ({
  name: "",
  uri: "",
  verify_tls: true,
  time_zone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  operators: [{ type: "detect" }],
  clips: null,
});

export function NewCameraPage() {
  const [settings, setSettings] = useState(createSettings);
  const { detector, prepareDetector } = useDetector();
  const { runAction, isPending, error } = useAction();
  const onChange = (changes) => setSettings((previousSettings) => ({ ...previousSettings, ...changes }));

  function handleSubmit(event) {
    event.preventDefault();
    runAction(async () => {
      await prepareDetector(settings.operators);
      const camera = await sendJson("POST", "/v1/cameras", settings);
      location.hash = `#/cameras/${camera.id}/shapes`;
    });
  }

  return html`<header class="title"><h1>Add a camera</h1></header>
    <form class="stack" onSubmit=${handleSubmit}>
      <div class="equal-columns">
        <${Card} title="Connection"><${ConnectionFields} ...${{ settings, onChange }} /><//>
        <div class="stack">
          <${Card} title="What to follow">
            <${FinderForm} operators=${settings.operators} detector=${detector} onChange=${(operators) => onChange({ operators })} />
          <//>
          <${Card} title="Clips"><${ClipFields} ...${{ settings, onChange }} /><//>
        </div>
      </div>
      <${DetectorProgress} detector=${detector} />
      <${ErrorMessage} error=${error} />
      <div class="actions">
        <a class="button" href="#/cameras">Cancel</a>
        <button class="primary" disabled=${isPending}>Add camera</button>
      </div>
    </form>`;
}
