// The size of a figure, of its text and of its axis ranges.

const PRESENTATION_SCALE = { line: 1.8, marker: 1.35, height: 1.2 };
const MIN_FONT_SIZE = 12;
const DESIGN_FONT_SIZE = 14; // the font size that an explicit `layout.height` is chosen for
const SCENE_DISTANCE_SCALE = 1.08;
const AXIS_MARGINS_PIXELS = 80; // an estimate of a plot's height outside its y axis

function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/** Scale a scatter trace's line width and marker size in place, for presentation mode. */
function scaleTrace(trace) {
  if (!(trace.type ?? "scatter").startsWith("scatter")) return;
  const { width = 2 } = trace.line ?? {};
  const { size = 6 } = trace.marker ?? {};
  const scaleMarker = (markerSize) => markerSize * PRESENTATION_SCALE.marker;
  trace.line = { ...trace.line, width: width * PRESENTATION_SCALE.line };
  if (Array.isArray(size)) trace.marker.size = size.map(scaleMarker);
  if (typeof size === "number") trace.marker = { ...trace.marker, size: scaleMarker(size) };
}

/** Return `layout.height` if it is set, or else a height that fits the window and the row labels. */
function computePlotHeight(layout, fontSize, isPresenting) {
  if (layout.height) return Math.round(layout.height * (isPresenting ? PRESENTATION_SCALE.height : 1));
  const defaultHeight = clamp(innerHeight - 415, 300, 560);
  const rowCount = layout.meta?.rows ?? 0;
  return Math.round(Math.max(defaultHeight, Math.min(rowCount * fontSize * 1.3 + 130, 680)));
}

/** Shrink the text of `layout` in place, as far as an imposed `height` requires. */
function fitFonts(layout, height) {
  const templateSize = layout.template.layout.font.size;
  const designSize = (1.15 * DESIGN_FONT_SIZE * height) / (layout.height ?? 240);
  const fontSize = Math.round(clamp(designSize, MIN_FONT_SIZE, templateSize));
  layout.template = JSON.parse(JSON.stringify(layout.template), (key, value) => (
    key === "font" && value.size ? { ...value, size: value.size + fontSize - templateSize } : value));
  layout.template.layout.legend.font = { size: Math.max(Math.round(0.8 * fontSize), MIN_FONT_SIZE) };
  const { tickvals, labelalias = {}, tickfont } = layout.yaxis ?? {};
  const rowCount = tickvals?.length ?? Object.keys(labelalias).length;
  if (!rowCount) return;
  const rowFontSize = Math.floor((height - AXIS_MARGINS_PIXELS) / (1.25 * rowCount));
  layout.yaxis.tickfont = { ...tickfont, size: clamp(rowFontSize, MIN_FONT_SIZE, fontSize) };
}

/** Keep a 3D scene's tick labels and titles inside its canvas, which clips them. */
function fitScene({ scene, width, height }) {
  const size = clamp(Math.round(height / 28), 11, 16);
  for (const axis of [scene.xaxis, scene.yaxis, scene.zaxis].filter(Boolean)) {
    Object.assign(axis, { tickfont: { size }, title: { ...axis.title, font: { size: size + 1 } } });
  }
  // The canvas's height fixes the scale, so a narrow canvas needs a more distant camera.
  const distanceScale = SCENE_DISTANCE_SCALE * Math.max(1, (1.3 * height) / width);
  const eye = scene.camera?.eye ?? {};
  for (const axis of Object.keys(eye)) eye[axis] *= distanceScale;
}

/** Break each y axis title that is longer than its axis into two lines, in place. */
function wrapAxisTitles(layout) {
  const { size, family } = layout.template.layout.font;
  for (const [name, axis] of Object.entries(layout)) {
    const text = /^yaxis\d*$/.test(name) && axis.title?.text;
    if (!text || text.includes("<")) continue;
    const [start, end] = axis.domain ?? [0, 1];
    if (measureTextWidth(text, size + 1, family) <= (end - start) * (layout.height - AXIS_MARGINS_PIXELS)) continue;
    const getImbalance = (index) => Math.abs(index - text.length / 2);
    const spaceIndices = [...text.matchAll(/ /g)].map(({ index }) => index);
    const [index] = spaceIndices.sort((first, second) => getImbalance(first) - getImbalance(second));
    if (index) axis.title.text = `${text.slice(0, index)}<br>${text.slice(index + 1)}`;
  }
}

/**
 * Narrow the axes of a labelled point cloud to its own points, in place. The dashboard's axes
 * cover all layers, so that they stay fixed during playback. All axes keep one scale.
 */
function fitAxesToCloud(data, layout) {
  if (!(layout.scene || layout.yaxis?.scaleanchor) || !data.some((trace) => trace.meta === "labels")) return;
  const axes = layout.scene ? [..."xyz"] : [..."xy"];
  const extents = axes.map((axis) => {
    const values = data.flatMap((trace) => trace[axis] ?? []).filter(Number.isFinite);
    return [Math.min(...values), Math.max(...values)];
  });
  const padding = 0.1 * Math.max(...extents.map(([low, high]) => high - low));
  if (!(padding > 0)) return;
  for (const [index, axis] of axes.entries()) {
    const [low, high] = extents[index];
    (layout.scene ?? layout)[`${axis}axis`].range = [low - padding, high + padding];
    if (layout.scene) layout.scene.aspectratio[axis] = (high - low + 2 * padding) / (10 * padding);
  }
}
