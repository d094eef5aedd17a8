// Client-side export of a rendered figure as SVG, PNG or CSV. Every format records the provenance.

const PNG_SCALE = 4;
const SVG_PADDING_PIXELS = 14;
const OBJECT_URL_LIFETIME_MS = 60_000;

/** Replace the characters that XML forbids, which would make an SVG unparsable, with U+FFFD. */
function replaceXmlForbidden(text) {
  return text.replace(/[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]/gu, "\ufffd");
}

/** Download `blob` under a file name derived from `title`. */
function downloadBlob(blob, title, extension) {
  const link = document.createElement("a");
  const stem = title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "");
  link.download = `${stem.slice(0, 80) || "figure"}.${extension}`;
  link.href = URL.createObjectURL(blob);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), OBJECT_URL_LIFETIME_MS);
}

/** Quote a string `value`, and escape it if a spreadsheet would evaluate it as a formula. */
function formatCsvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const isFormula = /^(\s*[=+\-@]|[\t\r])/.test(value);
  return `"${isFormula ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

function exportCsv(rows, provenance) {
  // A row's columns come first, and its values (layer, study) override those of `provenance`.
  const records = rows.map((row) => ({ ...row, ...provenance, ...row }));
  const columns = [...new Set(records.flatMap(Object.keys))];
  const lines = [columns, ...records.map((record) => columns.map((column) => record[column]))];
  const text = lines.map((cells) => `${cells.map(formatCsvCell).join(",")}\r\n`).join("");
  return new Blob(["\ufeff", text], { type: "text/csv" });
}

/** Split `text` into lines of at most `maxWidth` pixels. */
function wrapText(text, fontSize, fontFamily, maxWidth) {
  const lines = [""];
  for (const word of text.match(/\S{1,60}\s*/gu) ?? []) {
    if (measureTextWidth(lines.at(-1) + word, fontSize, fontFamily) > maxWidth) lines.push("");
    lines[lines.length - 1] += word;
  }
  return lines;
}

function createSvgElement(tag, attributes, children = []) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Convert a WebGL scatter trace to its SVG equivalent. Return any other trace unchanged. */
function toSvgTrace(trace) {
  return trace.type === "scattergl" ? { ...trace, type: "scatter" } : trace;
}

async function renderPlotSvg(plot) {
  const { width, height } = plot._fullLayout;
  const usesWebGl = plot.data.some((trace) => trace.type === "scattergl");
  const figure = usesWebGl ? { data: plot.data.map(toSvgTrace), layout: plot.layout } : plot;
  const dataUrl = await Plotly.toImage(figure, { format: "svg", width, height });
  const markup = replaceXmlForbidden(decodeURIComponent(dataUrl.slice(dataUrl.indexOf(",") + 1)));
  return new DOMParser().parseFromString(markup, "image/svg+xml").documentElement;
}

/** Export `plot` with the title and caption of `chart` above it and `provenance` below it. */
async function exportSvg(plot, chart, provenance) {
  const { width, height, font, paper_bgcolor: backgroundColor } = plot._fullLayout;
  const plotSvg = await renderPlotSvg(plot);
  const padding = SVG_PADDING_PIXELS;
  const children = [createSvgElement("rect", { width: "100%", height: "100%", fill: backgroundColor })];
  let y = padding / 2;
  const appendText = (text, fontSize, fontWeight) => {
    const style = { fill: font.color, "font-family": font.family, "font-size": fontSize, "font-weight": fontWeight };
    for (const line of wrapText(text, fontSize, font.family, width * (fontWeight === "bold" ? 0.9 : 1))) {
      y += fontSize * 1.35;
      const content = replaceXmlForbidden(line.replace(/[\x00-\x1f]/g, " "));
      children.push(createSvgElement("text", { x: padding, y, ...style }, [content]));
    }
  };
  appendText(chart.title, font.size * 1.2, "bold");
  appendText(chart.caption, font.size * 0.85, "normal");
  children.push(createSvgElement("g", { transform: `translate(${padding} ${y + padding / 2})` }, plotSvg.childNodes));
  y += height + padding / 2;
  appendText(Object.entries(provenance).map((entry) => entry.join(" ")).join(" · "), 10, "normal");
  const size = { width: Math.ceil(width + 2 * padding), height: Math.ceil(y + padding) };
  const svg = createSvgElement("svg", { ...size, viewBox: `0 0 ${size.width} ${size.height}` }, children);
  return new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
}

/** Rasterise `svgBlob` to a PNG blob at `PNG_SCALE` times its size. */
async function rasterizeSvg(svgBlob) {
  const image = new Image();
  image.src = URL.createObjectURL(svgBlob);
  await image.decode();
  const canvas = document.createElement("canvas");
  canvas.width = image.width * PNG_SCALE;
  canvas.height = image.height * PNG_SCALE;
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/png"));
}
