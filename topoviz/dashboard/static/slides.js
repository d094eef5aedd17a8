// The Streamlit component that renders each pinned figure off screen and returns it as a PNG for
// the PowerPoint deck. It is appended to the scripts in figures/web.

const SLIDE_IMAGE_SCALE = 2.5;

/** Parse a payload and make its strings valid in XML, because Plotly rasterises through an SVG. */
function parseXmlSafePayload(json) {
  return JSON.parse(json, (_, value) => (typeof value === "string" ? replaceXmlForbidden(value) : value));
}

/** Render `payload` as a base64 PNG with the aspect ratio of `width` × `height`. */
async function renderSlideImage(payload, [width, height]) {
  // A figure taller than `height` is enlarged in both dimensions, then scaled down to fit the slide.
  const { layout } = payload.chart.figure;
  const enlargement = Math.max((layout.height ?? 0) / height, 1);
  layout.height = (height * enlargement) / PRESENTATION_SCALE.height;
  const container = appendElement("div", document.body);
  // Black text selects the light theme, which matches the slides.
  container.style.cssText = `position: fixed; top: 0; right: 100vw; color: black; width: ${width * enlargement}px`;
  try {
    await mount(container, payload);
    const { plot } = container.view;
    const dataUrl = await Plotly.toImage(plot, {
      format: "png",
      width: plot._fullLayout.width,
      height: plot._fullLayout.height,
      scale: SLIDE_IMAGE_SCALE / enlargement,
    });
    return dataUrl.split(",")[1];
  } finally {
    container.remove();
  }
}

async function renderSlideImages({ payloads, size }) {
  await window.plotlyLoaded; // the figures on the Board page have called loadPlotly
  const images = {};
  for (const [pinId, json] of Object.entries(payloads)) {
    images[pinId] = await renderSlideImage(parseXmlSafePayload(json), size);
  }
  return images;
}

export default function renderSlides({ parentElement, data, setStateValue }) {
  parentElement.renderTask ??= renderSlideImages(data).then(
    (images) => setStateValue("result", { pictures: images }),
    (error) => setStateValue("result", { error: String(error) }),
  );
}
