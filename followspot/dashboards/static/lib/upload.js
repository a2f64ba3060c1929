// Uploads a file. Unlike fetch, XMLHttpRequest reports the progress in every browser.

import { handleErrorResponse } from "./api.js";
import { getAuthorizationHeader } from "./auth.js";

/** Upload `file`, calling `onProgress(fraction)`, and return its entry. The server keeps only a video. */
export function uploadVideo(file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.open("POST", `./v1/uploads/${encodeURIComponent(file.name)}?require_video=true`);
    request.setRequestHeader("Authorization", getAuthorizationHeader());
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () => reject(new Error("The connection to the server was lost during the upload. Try again."));
    request.onload = () => {
      if (request.status === 201) resolve(request.response);
      else reject(handleErrorResponse(request.status, request.response));
    };
    request.send(file);
  });
}
