// The form that edits a camera's name, connection, clips and receivers.

import { sendJson } from "../lib/api.js";
import { getCameraPath, selectChanges } from "../lib/cameras.js";
import { useAction } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useState } from "../vendor/hooks.js";
import { ClipFields, ConnectionFields, ReceiverFields } from "./camera-fields.js";
import { Card, ErrorMessage } from "./common.js";

export function CameraSettings({ camera, onSaved }) {
  const [savedCamera, setSavedCamera] = useState(camera);
  const [edits, setEdits] = useState({});
  const { runAction, isPending, error } = useAction();
  const changes = selectChanges(savedCamera, edits);
  const isSaved = savedCamera.isReply && !Object.keys(changes).length;
  const fieldProps = {
    settings: { ...savedCamera, ...edits },
    onChange: (newEdits) => setEdits((previousEdits) => ({ ...previousEdits, ...newEdits })),
  };

  function handleSubmit(event) {
    event.preventDefault();
    runAction(async () => {
      setSavedCamera({ ...(await sendJson("PATCH", getCameraPath(camera), changes)), isReply: true });
      setEdits({});
      onSaved();
    });
  }

  return html`<form class="stack" onSubmit=${handleSubmit}>
    <div class="equal-columns">
      <${Card} title="Connection"><${ConnectionFields} ...${fieldProps} /><//>
      <div class="stack">
        <${Card} title="Clips"><${ClipFields} ...${fieldProps} /><//>
        <${Card} title="Where to send events"><${ReceiverFields} ...${fieldProps} /><//>
      </div>
    </div>
    <${ErrorMessage} error=${error} />
    <div class="actions">
      ${isSaved && html`<small role="status">Saved</small>`}
      <button class="primary" disabled=${isPending}>Save</button>
    </div>
  </form>`;
}
