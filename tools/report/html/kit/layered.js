// Lays out a directed acyclic graph from top to bottom, in Sugiyama's four steps.

/**
 * `boxes` are `{width, height}`, and get the `x` and `y` of their centres.
 * `edges` are `{from, to}` of those, and get the `path` of a curve. Returns the size of it all.
 */
const layOutGraph = (() => {
  const GAP = 16;
  const LAYER_GAP = 22;
  const mean = (items, get) => items.reduce((sum, item) => sum + get(item), 0) / items.length;

  /** Each box goes as high as it can; then one that reads nothing drops to its first reader. */
  function assignLayers(boxes, edges) {
    for (const box of boxes) Object.assign(box, {layer: 0, sources: [], readers: []});
    for (const {from, to} of edges) {
      from.readers.push(to);
      to.sources.push(from);
    }
    for (let isMoving = true, round = 0; isMoving && round < boxes.length; ++round) {
      isMoving = false;
      for (const {from, to} of edges) {
        isMoving ||= to.layer <= from.layer;
        to.layer = Math.max(to.layer, from.layer + 1);
      }
    }
    for (const box of boxes.toReversed())
      if (box.readers.length > box.sources.length)
        box.layer = Math.min(...box.readers.map((reader) => reader.layer)) - 1;
  }

  /** The long edges from one box share a chain of waypoints, one in each layer that they pass. */
  function fillLayers(boxes, edges) {
    const layers = [];
    const add = (item) => {
      (layers[item.layer] ??= []).push(Object.assign(item, {above: [], below: []}));
      return item;
    };
    const link = (upper, lower) => {
      upper.below.push(lower);
      lower.above.push(upper);
    };
    for (const box of boxes) box.chain = [add(box)];
    for (const edge of edges) {
      const {chain} = edge.from;
      const length = Math.max(edge.to.layer - edge.from.layer, 1);
      while (chain.length < length) {
        const layer = edge.from.layer + chain.length;
        chain.push(add({layer, width: 0, height: 0, isWaypoint: true}));
        link(chain.at(-2), chain.at(-1));
      }
      link(chain[length - 1], edge.to);
      edge.waypoints = chain.slice(1, length);
    }
    return layers.filter(Boolean);
  }

  function countCrossings(layer) {
    let crossings = 0;
    const ends = [];
    for (const {below} of layer) {
      for (const {place} of below) crossings += ends.filter((end) => end > place).length;
      ends.push(...below.map(({place}) => place));
    }
    return crossings;
  }

  /** Sweeps down and up, sorting by the mean place of the neighbours, and keeps the best. */
  function orderLayers(layers) {
    const number = (layer) => layer.forEach((item, at) => (item.place = (at + 0.5) / layer.length));
    layers.forEach(number);
    let best = {crossings: Infinity};
    for (let sweep = 0; sweep < 12 && best.crossings > 0; ++sweep) {
      const side = sweep % 2 ? "below" : "above";
      for (const layer of sweep % 2 ? layers.toReversed() : layers) {
        for (const item of layer)
          item.pull = item[side].length ? mean(item[side], ({place}) => place) : item.place;
        number(layer.sort((a, b) => a.pull - b.pull));
      }
      const crossings = layers.reduce((sum, layer) => sum + countCrossings(layer), 0);
      if (crossings < best.crossings) best = {crossings, layers: layers.map((row) => [...row])};
    }
    return best.layers;
  }

  /** The least-squares places that keep the order and the gaps, by pooling adjacent violators. */
  function pack(layer, wish) {
    const pools = [];
    let left = 0;
    for (const item of layer) {
      item.offset = left + item.width / 2;
      left += item.width + GAP;
      const {x, weight} = wish(item);
      let pool = {shift: x - item.offset, weight, items: [item]};
      while (pools.length && pools.at(-1).shift > pool.shift) {
        const last = pools.pop();
        const weight = last.weight + pool.weight;
        const shift = (last.shift * last.weight + pool.shift * pool.weight) / weight;
        pool = {shift, weight, items: last.items.concat(pool.items)};
      }
      pools.push(pool);
    }
    for (const {shift, items} of pools)
      for (const item of items) item.x = shift + item.offset;
  }

  /** Neighbours pull on each other: waypoints hardest, and loose ends hardly at all. */
  function placeAcross(layers) {
    const isLoose = (item) => item.above.length + item.below.length === 1;
    const wish = (item) => {
      let [sum, weight] = [1e-3 * item.x, 1e-3];
      for (const other of [...item.above, ...item.below]) {
        const isLong = item.isWaypoint && other.isWaypoint;
        const pull = isLong ? 6 : isLoose(item) || isLoose(other) ? 0.15 : 1;
        sum += pull * other.x;
        weight += pull;
      }
      return {x: sum / weight, weight};
    };
    for (const layer of layers) pack(layer, () => ({x: 0, weight: 1}));
    for (let round = 0; round < 40; ++round)
      for (const layer of round % 2 ? layers.toReversed() : layers) pack(layer, wish);
  }

  /** Gives the waypoints of a chain one place for as long as their neighbours leave room. */
  function straighten(waypoints, layers) {
    const runs = [];
    for (const point of waypoints) {
      const layer = layers.find(([first]) => first.layer === point.layer);
      const [left, right] = [-1, 1].map((side) => layer[layer.indexOf(point) + side]);
      const low = left ? left.x + left.width / 2 + GAP / 2 : -Infinity;
      const high = right ? right.x - right.width / 2 - GAP / 2 : Infinity;
      let run = runs.at(-1);
      if (!run || low > run.high || high < run.low) runs.push((run = {low, high, points: []}));
      Object.assign(run, {low: Math.max(run.low, low), high: Math.min(run.high, high)});
      run.points.push(point);
    }
    for (const {low, high, points} of runs) {
      const x = Math.min(Math.max(mean(points, (point) => point.x), low), high);
      for (const point of points) point.x = x;
    }
  }

  function trace({from, to, waypoints}) {
    let [x, y] = [from.x, from.bottom];
    let path = `M${x} ${from.y + from.height / 2}V${y}`;
    const curveTo = (nextX, nextY, end) => {
      const middle = (y + nextY) / 2;
      path += `C${x} ${middle} ${nextX} ${middle} ${nextX} ${nextY}V${end}`;
      [x, y] = [nextX, end];
    };
    for (const point of waypoints) curveTo(point.x, point.top, point.bottom);
    // An edge meets its box as near to where it comes from as the box's middle part allows.
    const reach = to.above.length > 1 ? to.width * 0.36 : 0;
    curveTo(Math.min(Math.max(x, to.x - reach), to.x + reach), to.top - 5, to.y - to.height / 2);
    return path;
  }

  return (boxes, edges) => {
    if (!boxes.length) return {width: 0, height: 0};
    assignLayers(boxes, edges);
    const layers = orderLayers(fillLayers(boxes, edges));
    placeAcross(layers);
    for (const box of boxes) straighten(box.chain.slice(1), layers);
    const left = Math.min(...layers.map(([first]) => first.x - first.width / 2));
    let [width, top] = [0, 0];
    for (const layer of layers) {
      const height = Math.max(...layer.map((item) => item.height));
      for (const item of layer) {
        const place = {x: Math.round(item.x - left), y: top + height / 2};
        Object.assign(item, place, {top, bottom: top + height});
        width = Math.max(width, item.x + item.width / 2);
      }
      top += height + LAYER_GAP;
    }
    for (const edge of edges) edge.path = trace(edge);
    return {width, height: top - LAYER_GAP};
  };
})();
