// The Streamlit component that downloads `data.base64` once per `data.id`, across any number of renders.

const OBJECT_URL_LIFETIME_MS = 60_000;

export default function downloadText({ data }) {
  if (window.lastDownloadId === data.id) return;
  window.lastDownloadId = data.id;
  const bytes = Uint8Array.from(atob(data.base64), (character) => character.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: data.type }));
  Object.assign(document.createElement("a"), { href, download: data.fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
}
