// Queries on one layer's H0 Vietoris–Rips filtration, given as its minimum spanning tree.
// `edges` are pairs of token indices in ascending order of length; `lifetimes` are their lengths.

/**
 * Return each token's connected component after the first `edgeCount` edges.
 * A singleton has a null `id`. In a merge, the larger component keeps its `id`.
 */
function computeComponents(edges, edgeCount, tokenCount) {
  const components = Array.from({ length: tokenCount }, (_, token) => ({ members: [token], id: null }));
  let nextId = 0;
  for (const edge of edges.slice(0, edgeCount)) {
    const [larger, smaller] = edge
      .map((token) => components[token])
      .sort((first, second) => second.members.length - first.members.length);
    larger.id ??= nextId++;
    for (const token of smaller.members) {
      larger.members.push(token);
      components[token] = larger;
    }
  }
  return components;
}

/** Find the nearest neighbour of `token`, which is the other endpoint of its shortest edge. */
function findNearestNeighbor(edges, lifetimes, token) {
  const edgeIndex = edges.findIndex((edge) => edge.includes(token));
  const meanLifetime = lifetimes.reduce((sum, lifetime) => sum + lifetime, 0) / lifetimes.length;
  const distance = lifetimes[edgeIndex];
  return {
    neighbor: edges[edgeIndex].find((endpoint) => endpoint !== token),
    distance,
    relativeDistance: distance / (meanLifetime || 1),
  };
}

/**
 * Map each component of two or more tokens to an index below `colorCount`.
 * The component with `survivorId` has index 0, and the others prefer one derived from their `id`,
 * which is stable as ε grows. A colour repeats only once all are in use, and then on the component
 * that is furthest away in `points`, avoiding neighbours in the tree and in the sentence.
 */
function assignColorIndices(components, survivorId, edges, points, colorCount) {
  const getPreferredIndex = ({ id }) => (id === survivorId ? 0 : 1 + (id % (colorCount - 1)));
  const merged = [...new Set(components)].filter(({ id }) => id !== null).sort((first, second) => first.id - second.id);
  const indices = new Map();
  for (const component of merged) {
    if (![...indices.values()].includes(getPreferredIndex(component))) indices.set(component, getPreferredIndex(component));
  }
  for (const component of merged.filter((candidate) => !indices.has(candidate))) {
    const clearances = Array(colorCount).fill(Infinity); // the distance to each colour's nearest token
    for (const member of component.members) {
      const treeNeighbors = edges.filter((edge) => edge.includes(member)).flat();
      for (const [token, other] of components.entries()) {
        if (!indices.has(other)) continue;
        const isNeighbor = Math.abs(token - member) === 1 || treeNeighbors.includes(token);
        const distance = Math.hypot(...points[token].map((value, axis) => value - points[member][axis]));
        clearances[indices.get(other)] = Math.min(clearances[indices.get(other)], isNeighbor ? -1 : distance);
      }
    }
    indices.set(component, clearances.lastIndexOf(Math.max(...clearances)));
  }
  return indices;
}
