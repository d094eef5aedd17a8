// Collision-free placement of point labels. A label takes a free position adjacent to its point,
// or a more distant one with a leader line, or is hidden until a zoom frees a position.
// A trace opts in with meta="labels" and holds its labels in `hovertext`. Bold labels have priority.

const LABEL_DIRECTIONS = Object.entries({
  "top center": [0, -1], "bottom center": [0, 1], "middle right": [1, 0], "middle left": [-1, 0],
  "top right": [1, -1], "top left": [-1, -1], "bottom right": [1, 1], "bottom left": [-1, 1],
});
const ADJACENT_OFFSET_PIXELS = 7;
const LEADER_OFFSETS_PIXELS = [22, 40, 60];
const MARKER_SIZE_PIXELS = 9;
const MAX_LEADER_POINTS = 40; // with this many visible points, only bold labels get leader lines
const measurementContext = document.createElement("canvas").getContext("2d");

function measureTextWidth(text, fontSize, fontFamily) {
  measurementContext.font = `${fontSize}px ${fontFamily}`;
  return measurementContext.measureText(text).width;
}

/** Multiply a column-major 4×4 `matrix` by a homogeneous `vector`. */
function transformVector(vector, matrix) {
  return vector.map((_, row) => vector.reduce((sum, value, column) => sum + value * matrix[4 * column + row], 0));
}

/** Return the plot area's size and `toPixels(pointIndex)`, or null until the axes are rendered. */
function getViewport(fullLayout, trace) {
  if (trace.type !== "scatter3d") {
    const { xaxis, yaxis } = fullLayout._plots?.xy ?? {};
    if (!xaxis) return null;
    const toPixels = (index) => [xaxis.l2p(trace.x[index]), yaxis.l2p(trace.y[index])];
    return { toPixels, width: xaxis._length, height: yaxis._length };
  }
  const { glplot, dataScale } = fullLayout.scene?._scene ?? {};
  if (!glplot?.cameraParams) return null;
  const { w: width, h: height } = fullLayout._size;
  const { model, view, projection } = glplot.cameraParams;
  const toPixels = (index) => {
    const point = [..."xyz"].map((axis, axisIndex) => trace[axis][index] * dataScale[axisIndex]);
    const [x, y, , w] = [model, view, projection].reduce(transformVector, [...point, 1]);
    return [(width * (1 + x / w)) / 2, (height * (1 - y / w)) / 2];
  };
  return { toPixels, width, height };
}

// A box is { x, y, width, height } in pixels, with (x, y) at its centre.

function isInsideViewport({ x, y, width, height }, viewport) {
  return x >= width / 2 && x <= viewport.width - width / 2
    && y >= height / 2 && y <= viewport.height - height / 2;
}

function hasOverlap(first, second) {
  return Math.abs(first.x - second.x) < (first.width + second.width) / 2
    && Math.abs(first.y - second.y) < (first.height + second.height) / 2;
}

/** List the boxes that the label of `marker` may occupy, in order of preference. */
function listCandidateBoxes(marker, font, offsets) {
  // Strip the tags, and count each entity as one character.
  const renderedText = marker.label.replace(/<.*?>/g, "").replace(/&\w+;/g, "&");
  const width = measureTextWidth(renderedText, font.size, font.family) * (marker.isBold ? 1.1 : 1) + 4;
  const height = font.size + 1;
  return offsets.flatMap((offset) => LABEL_DIRECTIONS.map(([position, [dx, dy]]) => ({
    x: marker.x + dx * (width / 2 + offset),
    y: marker.y + dy * (height / 2 + offset),
    width, height, position, isAdjacent: offset === ADJACENT_OFFSET_PIXELS,
  })));
}

/** Write the labels into `data` and `layout`, for the axes that `plot` currently renders. */
function placeLabels(plot, data, layout) {
  const fullLayout = plot._fullLayout;
  const traces = data.filter((trace) => trace.meta === "labels" && trace.x?.length);
  const viewports = traces.map((trace) => getViewport(fullLayout, trace));
  if (!traces.length || viewports.includes(null)) return;

  const markers = traces.flatMap((trace, traceIndex) => {
    trace.text = trace.x.map(() => "");
    trace.textposition = trace.x.map(() => "top center");
    return trace.hovertext.map((label, index) => {
      const [x, y] = viewports[traceIndex].toPixels(index);
      const isBold = label.startsWith("<b>");
      return { trace, index, label, isBold, x, y, width: MARKER_SIZE_PIXELS, height: MARKER_SIZE_PIXELS };
    });
  });
  const isVisible = (box) => isInsideViewport(box, viewports[0]);
  const visibleMarkers = markers.filter(isVisible);
  const occupiedBoxes = [...visibleMarkers];
  const is3d = traces[0].type === "scatter3d";
  const container = is3d ? layout.scene : layout;
  container.annotations = (container.annotations ?? []).filter(({ name }) => name !== "label");

  const labelledMarkers = visibleMarkers.filter(({ label }) => label);
  for (const marker of labelledMarkers.sort((first, second) => second.isBold - first.isBold)) {
    const { trace, index, label, isBold } = marker;
    const allowsLeader = isBold || visibleMarkers.length < MAX_LEADER_POINTS;
    const offsets = [ADJACENT_OFFSET_PIXELS, ...(allowsLeader ? LEADER_OFFSETS_PIXELS : [])];
    const box = listCandidateBoxes(marker, fullLayout.font, offsets)
      // In 3D, Plotly offsets left and right text so far that it appears to label another point.
      .filter(({ isAdjacent, position }) => !is3d || !isAdjacent || position.endsWith("center"))
      .find((candidate) => isVisible(candidate) && !occupiedBoxes.some((other) => hasOverlap(candidate, other)));
    if (!box) continue;
    occupiedBoxes.push(box);
    if (box.isAdjacent) {
      trace.text[index] = label;
      trace.textposition[index] = box.position;
    } else {
      container.annotations.push({
        name: "label", text: label, x: trace.x[index], y: trace.y[index], ...(is3d && { z: trace.z[index] }),
        ax: box.x - marker.x, ay: box.y - marker.y, arrowhead: 0, arrowwidth: 0.6, standoff: 4, borderpad: 0,
      });
    }
  }
}
