// The preview is mirrored, as people expect. The frames that are sent are not.
const SIGNS = {
  turn_left: "←", turn_right: "→", turn_up: "↑", turn_down: "↓", pass: "✓", retry: "↻", refer: "i",
};
const FRAME_EVERY_MS = 70, LONGEST_SIDE = 800, RESET_AFTER_MS = 10000;
const [camera, message, sign, turns, time, start] =
  ["camera", "message", "sign", "turns", "time", "start"].map(id => document.getElementById(id));
const key = new URLSearchParams(location.hash.slice(1)).get("key");
const canvas = document.createElement("canvas"), welcome = message.textContent;
const sleep = ms => new Promise(resolve => setTimeout(resolve, ms));
let state = null, reset = null;

async function call(method, path, body) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const signal = AbortSignal.timeout(10000);
  const answer = await fetch(`v1/check-ins${path}`, { method, body, headers, signal });
  const result = await answer.json();
  if (result.reason === "already_decided") return call("GET", `/${state.id}`);
  if (!answer.ok) throw new Error(result.reason);
  return result;
}

// Only what the visitor can see is sent, so nobody out of view counts as a second face.
function frame() {
  const { videoWidth: wide, videoHeight: high, clientWidth, clientHeight } = camera;
  const zoom = Math.max(clientWidth / wide, clientHeight / high);
  const width = clientWidth / zoom, height = clientHeight / zoom;
  const scale = Math.min(1, LONGEST_SIDE / Math.max(width, height));
  canvas.width = width * scale;
  canvas.height = height * scale;
  canvas.getContext("2d").drawImage(
    camera, (wide - width) / 2, (high - height) / 2, width, height, 0, 0, canvas.width, canvas.height);
  return new Promise(resolve => canvas.toBlob(resolve, "image/jpeg", 0.9));
}

function show(name, text, code = name) {
  Object.assign(document.body.dataset, { state: name, code });
  if (message.textContent !== text) message.textContent = text;
  sign.textContent = SIGNS[code] ?? "";
  start.textContent = name === "retry" || name === "error" ? "Try again" : "Start";
}

function trouble(error) {
  if (!navigator.mediaDevices) return "The camera needs a secure (https) address.";
  return {
    NotAllowedError: "Allow the camera for this page, then try again.",
    NotFoundError: "No camera was found.",
    NotReadableError: "Another program is using the camera.",
    unauthorized: "This kiosk has no valid key. Please ask a member of staff.",
    busy: "The service is busy. Try again in a moment.",
  }[error.name === "Error" ? error.message : error.name]
    ?? "The service cannot be reached. Please ask a member of staff.";
}

async function checkIn() {
  show("running", "Starting the camera…");
  if (!camera.srcObject?.active) {
    const video = { facingMode: "user", width: { ideal: 1280 }, height: { ideal: 720 } };
    camera.srcObject = await navigator.mediaDevices.getUserMedia({ video });
    await camera.play();
  }
  state = await call("POST", state?.decision === "retry" ? `/${state.id}/retry` : "");
  time.max = state.seconds_left;
  while (!state.decision) {
    const pace = sleep(FRAME_EVERY_MS);
    state = await call("POST", `/${state.id}/frames`, await frame());
    show(state.decision ?? "running", state.message, state.decision ?? state.prompt);
    time.value = state.seconds_left;
    turns.replaceChildren(...Array.from({ length: state.turns }, (_, index) =>
      Object.assign(document.createElement("li"), { className: index < state.turns_done ? "done" : "" })));
    await pace;
  }
  parent.postMessage({ checkIn: state.id, decision: state.decision }, location.origin);
}

start.onclick = async () => {
  clearTimeout(reset);
  try {
    await checkIn();
  } catch (error) {
    state = null;
    show("error", trouble(error));
  }
  reset = setTimeout(() => {
    state = null;
    camera.srcObject?.getTracks().forEach(track => track.stop());
    camera.srcObject = null;
    show("idle", welcome);
  }, RESET_AFTER_MS);
};
