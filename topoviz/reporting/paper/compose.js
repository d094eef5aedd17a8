// Lays out figures and text as one SVG in which nothing is clipped. Lengths are layout pixels.
// renderer.py documents the blocks. It needs plotly.js, and labels.js, save.js and view.js from figures/web.

const GAP = 12;
const LINE_HEIGHT = 1.3; // Plotly's, in font sizes
const MIN_SUBPLOT_WIDTH = 190;
const MAX_TICK_LABEL_SHARE = 0.42; // of a plot's width
const MAX_LABELLED_ROWS = 48; // beyond this, Plotly labels only some rows
const AREA_HEIGHT_RANGE = [140, 280];
const USUAL_MARGIN = 60; // of both sides together
const UNBOUNDED_HEIGHT = 2000;

const template = settings.template;
const { size: fontSize, family: fontFamily, color: fontColor } = template.layout.font;
const lineHeight = LINE_HEIGHT * fontSize;
const canvasContext = document.createElement("canvas").getContext("2d");
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const countLines = (markup) => String(markup).split("<br>").length;

function createNode(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function measurePlain(text, isBold = false) {
  canvasContext.font = `${isBold ? "bold " : ""}${fontSize}px ${fontFamily}`;
  return canvasContext.measureText(text).width;
}

/** Measure the widest line of Plotly `markup`, counting each entity as one character. */
function measureMarkup(markup) {
  const lines = String(markup).split("<br>");
  return Math.max(...lines.map((line) => measurePlain(line.replace(/<.*?>/g, "").replace(/&\w+;/g, "&"))));
}

/** Break `text` at spaces, or inside a word that exceeds `maxWidth` alone. */
function breakLines(text, maxWidth, measure) {
  const splitWord = (word) => (measure(word) > maxWidth ? word.match(/<[^<>]*>|&\w+;|\P{M}\p{M}*|./gsu) : [word]);
  const lines = [""];
  for (const piece of text.split(/(?<=\s)/).flatMap(splitWord)) {
    if (lines.at(-1) && piece.trim() && measure((lines.at(-1) + piece).trimEnd()) > maxWidth) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines.map((line) => line.trimEnd());
}

function wrapMarkup(markup, maxWidth) {
  return String(markup).split("<br>").flatMap((line) => breakLines(line, maxWidth, measureMarkup)).join("<br>");
}

// A box is { node, height }, with its origin at its top left corner.

function stackBoxes(boxes, gap) {
  let y = -gap;
  const nodes = boxes.map((box) => {
    const node = createNode("g", { transform: `translate(0 ${y + gap})` }, box.node);
    y += gap + box.height;
    return node;
  });
  return { node: createNode("g", {}, ...nodes), height: Math.max(y, 0) };
}

function alignBoxes(boxes, columnWidth) {
  const nodes = boxes.map((box, index) => (
    createNode("g", { transform: `translate(${index * (columnWidth + GAP)} 0)` }, box.node)));
  return { node: createNode("g", {}, ...nodes), height: Math.max(...boxes.map((box) => box.height)) };
}

const getColumnWidth = (width, columnCount) => (width - GAP * (columnCount - 1)) / columnCount;

function renderText(text, width, isBold) {
  const lines = text.split("\n").flatMap((line) => breakLines(line, width - 2, (part) => measurePlain(part, isBold)));
  const style = { "font-family": fontFamily, "font-size": fontSize, "font-weight": isBold ? "bold" : "normal", fill: fontColor };
  const nodes = lines.map((line, index) => createNode("text", { x: 1, y: fontSize + index * lineHeight }, line));
  return { node: createNode("g", style, ...nodes), height: lines.length * lineHeight };
}

async function drawPlot(data, layout, plot = document.body.appendChild(document.createElement("div"))) {
  await Plotly.react(plot, data, { ...structuredClone(layout), template }, { staticPlot: true });
  return plot;
}

/** Convert `plot` to a box without its bitmap, which restyle.py has replaced with rectangles. */
function detachPlot(plot, height = plot._fullLayout.height) {
  const svg = new DOMParser().parseFromString(Plotly.Snapshot.toSVG(plot), "image/svg+xml").documentElement;
  for (const node of svg.querySelectorAll("image, .scrollbar")) node.remove();
  Plotly.purge(plot);
  plot.remove();
  return { node: createNode("g", {}, ...svg.childNodes), height };
}

/** Render the legend alone, where it has the full `width` and cannot cover data. */
async function renderLegend(subplots, width) {
  const traces = subplots.flatMap(({ data }) => data);
  const entries = traces.filter((trace) => trace.name && trace.showlegend !== false && (trace.x ?? trace.y)?.length);
  if (!(subplots[0].layout.showlegend ?? entries.length > 1) || !entries.length) return [];
  const data = entries.map(({ type, mode, name, line = {}, marker = {} }) => (
    { type, mode: mode?.replace("+text", ""), name: wrapMarkup(name, width - 50), line, marker, x: [null], y: [null] }));
  const plot = await drawPlot(data, {
    width, height: UNBOUNDED_HEIGHT, showlegend: true, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 0, r: 0, t: 0, b: 0, autoexpand: false }, xaxis: { visible: false }, yaxis: { visible: false },
    legend: { x: 0.5, xanchor: "center", y: 1, yanchor: "top", maxheight: 1, bgcolor: "rgba(0,0,0,0)" },
  });
  return [detachPlot(plot, plot._fullLayout.legend._height)];
}

/** Wrap the labels of the y axis's rows. Return the height that they need, or 0 if it has none. */
function fitRows({ data, layout: { yaxis, barmode, meta } }, width) {
  const wrapLabel = (label) => wrapMarkup(label, MAX_TICK_LABEL_SHARE * width);
  if (yaxis.ticktext) yaxis.ticktext = yaxis.ticktext.map(wrapLabel);
  for (const key in yaxis.labelalias) yaxis.labelalias[key] = wrapLabel(yaxis.labelalias[key]);
  const labels = yaxis.ticktext ?? Object.values(yaxis.labelalias ?? {});
  if (!labels.length) return 0;
  const [low, high] = yaxis.range ?? [0, labels.length];
  const rowCount = Math.abs(high - low);
  const maxRowCount = meta?.maxRowCount ?? MAX_LABELLED_ROWS;
  const cells = data.flatMap((trace) => (trace.type === "heatmap" ? trace.text.flat() : []));
  const barCount = barmode === "overlay" ? 1 : data.filter((trace) => trace.type === "bar").length;
  const lineCount = Math.max(...[...labels, ...cells].map(countLines), barCount * (data[0]?.texttemplate ? 1.1 : 0.75));
  if (yaxis.labelalias && rowCount <= maxRowCount + 1 && yaxis.type === "category") yaxis.dtick = 1;
  const shownRowCount = yaxis.ticktext ? rowCount : Math.min(rowCount, maxRowCount);
  return shownRowCount * (lineCount * lineHeight + (cells.length ? 10 : 4 * (lineCount > 1)));
}

/** Break the labels of a heatmap's cells at spaces, and shrink them only if a word is too wide. */
function fitCells(heatmap, areaWidth) {
  const cellWidth = areaWidth / heatmap.z[0].length - 8;
  const words = heatmap.text.flat().flatMap((label) => label.split(/ |<br>/));
  const maxWidth = Math.max(cellWidth, ...words.map(measureMarkup));
  heatmap.text = heatmap.text.map((row) => row.map((label) => wrapMarkup(label, maxWidth)));
  heatmap.textfont = { ...heatmap.textfont, size: Math.max((fontSize * cellWidth) / maxWidth, 1) };
}

function computeAreaHeight({ xaxis, yaxis, width, meta }, areaWidth, rowsHeight) {
  if (meta?.areaHeight) return Math.max(rowsHeight, meta.areaHeight);
  if (rowsHeight) return Math.max(rowsHeight, AREA_HEIGHT_RANGE[0]);
  // From the figure's width and not the area's, so that adjacent subplots have one height.
  if (!yaxis.scaleanchor) return clamp(0.6 * width, ...AREA_HEIGHT_RANGE);
  const height = areaWidth * Math.abs((yaxis.range[1] - yaxis.range[0]) / (xaxis.range[1] - xaxis.range[0]));
  return yaxis.constrain ? height : clamp(height, 0.7 * Math.min(areaWidth, 400), 400);
}

/** Draw `figure` until its height, titles and margins suit the plot area that remains. */
async function fitPlot(figure, width) {
  const { data, layout } = figure;
  const fixedHeight = layout.height;
  let rowsHeight = fixedHeight ? 0 : fitRows(figure, width);
  const titles = [layout.xaxis.title?.text, layout.yaxis.title?.text];
  delete layout.xaxis.tickangle;
  Object.assign(layout, { width, showlegend: false });
  // With the usual margins this estimate is close, which can save a pass.
  layout.height ??= Math.round(computeAreaHeight(layout, width - USUAL_MARGIN, rowsHeight) + USUAL_MARGIN);
  const plot = await drawPlot(data, layout);
  if (fixedHeight) return plot;
  for (const heatmap of data.filter((trace) => trace.type === "heatmap")) {
    fitCells(heatmap, plot._fullLayout._size.w);
    rowsHeight = fitRows(figure, width);
    await drawPlot(structuredClone(data), layout, plot);
  }
  for (let pass = 0; pass < 3; pass++) {
    const { w: areaWidth, t: top, b: bottom } = plot._fullLayout._size;
    const areaHeight = computeAreaHeight(layout, areaWidth, rowsHeight);
    const serializeFit = () => [layout.height, layout.xaxis.title?.text, layout.yaxis.title?.text].join();
    const previous = serializeFit();
    if (titles[0]) layout.xaxis.title = { text: wrapMarkup(titles[0], areaWidth + 16) };
    if (titles[1]) layout.yaxis.title = { text: wrapMarkup(titles[1], areaHeight + 12) };
    layout.height = Math.round(top + areaHeight + bottom);
    if (previous === serializeFit()) break;
    await drawPlot(data, layout, plot);
  }
  return plot;
}

async function renderPlot(figure, width) {
  const plot = await fitPlot(figure, width);
  if (figure.data.some((trace) => trace.meta === "labels")) {
    const data = structuredClone(figure.data);
    placeLabels(plot, data, figure.layout);
    await drawPlot(data, figure.layout, plot);
  }
  return detachPlot(plot);
}

/** Arrange `subplots` under their legend, in as many equal columns as fit. */
async function renderSubplots(subplots, width) {
  const hasTickLabels = subplots[0].layout.yaxis.showticklabels !== false;
  const maxColumnCount = Math.max(Math.floor(width / (MIN_SUBPLOT_WIDTH + 50 * hasTickLabels)), 1);
  const columnCount = Math.ceil(subplots.length / Math.ceil(subplots.length / maxColumnCount));
  const columnWidth = getColumnWidth(width, columnCount);
  const rows = await renderLegend(subplots, width);
  // A y title that only some subplots have is shared by their row.
  const yTitles = subplots.map(({ layout }) => layout.yaxis.title);
  for (const [index, { layout }] of subplots.entries()) {
    if (yTitles.some((title) => !title?.text)) layout.yaxis.title = index % columnCount ? { text: " " } : yTitles[0];
  }
  for (let start = 0; start < subplots.length; start += columnCount) {
    const boxes = [];
    for (const subplot of subplots.slice(start, start + columnCount)) boxes.push(await renderPlot(subplot, columnWidth));
    rows.push(alignBoxes(boxes, columnWidth));
  }
  return stackBoxes(rows, 0);
}

async function renderBlock({ heading, text, subplots }, width) {
  const boxes = [];
  if (heading) boxes.push(renderText(heading, width, true));
  if (text) boxes.push(renderText(text, width, false));
  if (subplots.length) boxes.push(await renderSubplots(subplots, width));
  return stackBoxes(boxes, 2);
}

/** Return `figure` as the dashboard shows it in the view `layout.meta.view`. */
window.applyStoredView = async ({ data, layout }) => {
  data = data.map(toSvgTrace);
  applyView(layout.meta.view, data, layout);
  if (layout.selections.length) {
    // Plotly finds the points inside the outlines when it draws them.
    const plot = document.body.appendChild(document.createElement("div"));
    await Plotly.newPlot(plot, structuredClone(data), structuredClone(layout));
    for (const { index, selectedpoints } of plot._fullData) data[index].selectedpoints = selectedpoints;
    Plotly.purge(plot);
  }
  return JSON.stringify({ data, layout });
};

/** Replace the page's content with the SVG of `rows`. Return its markup. */
window.composeSvg = async ({ rows, widthPoints, pointsPerPixel, padding, title, description }) => {
  document.body.replaceChildren();
  const width = widthPoints / pointsPerPixel - 2 * padding;
  const rowBoxes = [];
  for (const row of rows) {
    // Blocks that do not fit side by side wrap onto further rows.
    const minWidth = MIN_SUBPLOT_WIDTH + 130 * row.some((block) => block.subplots.length);
    const columnCount = clamp(Math.floor(width / minWidth), 1, row.length);
    const columnWidth = getColumnWidth(width, columnCount);
    for (let start = 0; start < row.length; start += columnCount) {
      const boxes = [];
      for (const block of row.slice(start, start + columnCount)) boxes.push(await renderBlock(block, columnWidth));
      rowBoxes.push(alignBoxes(boxes, columnWidth));
    }
  }
  const content = stackBoxes(rowBoxes, GAP);
  const heightPoints = Math.ceil((content.height + 2 * padding) * pointsPerPixel);
  const svg = createNode("svg", {
    width: `${widthPoints}pt`, height: `${heightPoints}pt`, "text-rendering": "geometricPrecision",
    viewBox: `${-padding} ${-padding} ${widthPoints / pointsPerPixel} ${heightPoints / pointsPerPixel}`,
  }, createNode("title", {}, title), createNode("desc", {}, description), content.node);
  document.title = `${title} (${description})`;
  document.body.replaceChildren(svg);
  document.getElementById("page-size").textContent = `@page { size: ${widthPoints}pt ${heightPoints}pt; margin: 0 }`;
  return new XMLSerializer().serializeToString(svg);
};
