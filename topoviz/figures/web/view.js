// A view is all that a user changes inside one figure. It is JSON, so a link or a pin can hold it:
// - visibility: whether each toggled legend entry is shown, by the key of its traces.
// - ranges, camera: the zoom of each 2D axis by name, and the 3D camera.
// - scope: a hash of the axes that `ranges` and `camera` belong to. If absent, they always apply.
// - outlines: the lasso and box selections, each with its axes and its vertices in data units.
// - point: the clicked point's trace index and point index, or trace index, row and column.
// dashboard/view_state.py validates the same fields.

const MAX_OUTLINE_VERTICES = 80; // of all outlines together, to limit the length of a link
const SELECTED_CELL_LINE = { color: "#e69f00", width: 4 };

function roundNumber(value, digitCount = 6) {
  return Number(Number(value).toPrecision(digitCount));
}

function getTraceKey(trace, index) {
  return trace.legendgroup || trace.name || String(index);
}

/** Hash what determines the meaning of a zoom: the subject, and each axis's title and range. */
function computeViewScope({ title, figure: { layout } }, { study, question }) {
  const axes = [layout.xaxis, layout.yaxis].map((axis) => (
    [axis?.title?.text, axis?.range?.map?.((limit) => roundNumber(limit, 2))]));
  const text = JSON.stringify([layout.uirevision ?? [title, study, question], axes]);
  return [...text].reduce((hash, character) => (Math.imul(hash, 31) + character.codePointAt(0)) >>> 0, 0);
}

/** Return `view` without its `scope`, and without a zoom that belongs to another scope. */
function resolveView({ scope: viewScope, ranges, camera, ...unscoped }, scope) {
  return (viewScope ?? scope) === scope ? { ...unscoped, ranges, camera } : unscoped;
}

/** Write a resolved `view` into `data` and `layout`. */
function applyView({ visibility = {}, ranges = {}, camera, outlines, point }, data, layout) {
  for (const [index, trace] of data.entries()) {
    const key = getTraceKey(trace, index);
    if (Object.hasOwn(visibility, key)) trace.visible = visibility[key] || "legendonly";
  }
  for (const [axis, range] of Object.entries(ranges)) {
    layout[axis] = { ...layout[axis], range: [...range], autorange: false };
  }
  if (camera && layout.scene) layout.scene.camera = structuredClone(camera);
  layout.selections = outlines?.map(({ xref, yref, vertices }) => (
    { type: "path", xref, yref, path: `M${vertices.join("L")}Z` })) ?? [];
  const [traceIndex, index, column] = point ?? [];
  if (data[traceIndex]?.type === "heatmap") {
    if (data[traceIndex].z[index]?.[column] === undefined) return;
    const cell = { x0: column - 0.5, x1: column + 0.5, y0: index - 0.5, y1: index + 0.5 };
    layout.shapes = [...(layout.shapes ?? []), { type: "rect", ...cell, line: SELECTED_CELL_LINE }];
  } else if (data[traceIndex]) data[traceIndex].selectedpoints = [index];
}

/** Return the fields of `view` that a `plotly_relayout` event of `plot` changes. */
function readRelayout(event, plot, view) {
  const changes = {};
  for (const [key, value] of Object.entries(event)) {
    const [, axis, property] = key.match(/^([xy]axis\d*)\.(range|autorange)/) ?? [];
    if (axis) {
      changes.ranges ??= { ...view.ranges };
      if (property === "range") changes.ranges[axis] = plot._fullLayout[axis].range.map((limit) => roundNumber(limit));
      else if (value) delete changes.ranges[axis];
    } else if (key === "scene.camera") {
      const roundVector = ({ x, y, z }) => ({ x: +x.toFixed(3), y: +y.toFixed(3), z: +z.toFixed(3) });
      changes.camera = { eye: roundVector(value.eye), center: roundVector(value.center), up: roundVector(value.up) };
    } else if (key.startsWith("selections")) {
      const outlines = readOutlines(plot._fullLayout.selections);
      Object.assign(changes, outlines.length ? { outlines, point: undefined } : { outlines: undefined });
    }
  }
  return changes;
}

function readOutlines(selections) {
  return selections.map(({ type, path, x0, x1, y0, y1, xref, yref }) => {
    const vertices = type === "rect"
      ? [[x0, y0], [x0, y1], [x1, y1], [x1, y0]]
      : path.split(/[MLZ]/).filter(Boolean).map((vertex) => vertex.split(","));
    const step = Math.ceil(vertices.length / Math.max(MAX_OUTLINE_VERTICES / selections.length, 4));
    const keptVertices = vertices.filter((_, index) => index % step === 0);
    return { xref, yref, vertices: keptVertices.map((vertex) => vertex.map((value) => roundNumber(value, 5))) };
  });
}

/** Return `view.visibility` updated with the traces whose legend entries differ from `figure`. */
function readVisibility(plot, figure, view) {
  const visibility = new Map(Object.entries(view.visibility ?? {}));
  for (const [index, trace] of figure.data.entries()) {
    const isVisible = plot.data[index].visible !== "legendonly";
    if (isVisible === (trace.visible !== "legendonly")) visibility.delete(getTraceKey(trace, index));
    else visibility.set(getTraceKey(trace, index), isVisible);
  }
  return Object.fromEntries(visibility);
}

/** List the points that `plot` highlights, so that a table of them always agrees with it. */
function listSelectedPoints(plot, { point, outlines }) {
  const [traceIndex, row, column] = point ?? [];
  const clickedTrace = plot._fullData[traceIndex];
  if (clickedTrace?.type === "heatmap") {
    if (clickedTrace.z[row]?.[column] === undefined) return [];
    return [{ trace: traceIndex, index: [row, column], x: column, y: row }];
  }
  if (!point && !outlines) return [];
  return plot._fullData.flatMap(({ index: trace, selectedpoints, x, y, customdata }) => (
    Array.from(selectedpoints ?? []).filter((index) => index < x?.length).map((index) => ({
      trace, index, x: x[index], y: y?.[index],
      customdata: ArrayBuffer.isView(customdata?.[index]) ? [...customdata[index]] : customdata?.[index],
    }))));
}
