// Laying a graph out in layers, from the top down, so that the report needs no Graphviz.

const GAP = { across: 22, down: 26, lane: 12 };

/** Gives each of `boxes` ({width, height}) its centre `x` and its top `y`. The result has the size,
 *  and the strokes: each a list of points, with its arrow's label if it ends at a box. */
function layOut(boxes, arrows) {
  const cells = boxes.map((box) => Object.assign(box, { above: [], below: [], rank: 0 }));
  const forward = forwardArrows(arrows);
  assignRanks(cells, forward);
  const layers = [];
  const place = (cell) => (layers[cell.rank] ??= []).push(cell);
  cells.forEach(place);
  const links = connect(cells, forward, place);
  const filled = layers.filter(Boolean);
  order(filled);
  const size = position(filled);
  return { ...size, strokes: links.map(stroke) };
}

const forwardArrows = (arrows) => arrows.filter((a) => a[0] < a[1]).sort((p, q) => p[1] - q[1]);

/** How many layers the lanes pass in all, which can be the square of the number of boxes. */
function laneLength(boxes, arrows) {
  const cells = boxes.map(() => ({ rank: 0, lane: 0 }));
  assignRanks(cells, forwardArrows(arrows));
  for (const [from, to] of arrows) {
    cells[from].lane = Math.max(cells[from].lane, cells[to].rank - cells[from].rank - 1);
  }
  return sum(cells.map((cell) => cell.lane));
}

/** As high as its sources allow; then a box sinks to its readers if that shortens more arrows. */
function assignRanks(cells, arrows) {
  const readers = cells.map(() => []);
  const sources = cells.map(() => 0);
  for (const [from, to] of arrows) {
    cells[to].rank = Math.max(cells[to].rank, cells[from].rank + 1);
    readers[from].push(cells[to]);
    sources[to]++;
  }
  for (let index = cells.length - 1; index >= 0; index--) {
    if (!readers[index].length || sources[index] > 1) continue;
    cells[index].rank = readers[index].reduce((top, { rank }) => Math.min(top, rank), Infinity) - 1;
  }
}

/** An arrow passes the layers between its ends in a lane, which all arrows from one box share. */
function connect(cells, arrows, place) {
  const lanes = cells.map((cell) => [cell]);
  const links = [];
  const link = (from, to, label) => {
    from.below.push(to);
    to.above.push(from);
    links.push({ from, to, label });
  };
  for (const [from, to, label] of arrows) {
    const [lane, length] = [lanes[from], cells[to].rank - cells[from].rank];
    while (lane.length < length) {
      const rank = lane.at(-1).rank + 1;
      const cell = { width: 0, height: 0, above: [], below: [], rank, isLane: true };
      place(cell);
      link(lane.at(-1), cell);
      lane.push(cell);
    }
    link(lane[length - 1], cells[to], label);
  }
  return links;
}

const meanOf = (cells, otherwise) =>
  cells.length ? sum(cells.map((cell) => cell.x)) / cells.length : otherwise;

function sweep(layers, rounds, visit) {
  for (let round = 0; round < rounds; round++) {
    const isDown = round % 2 === 0;
    for (const layer of isDown ? layers : layers.toReversed()) {
      visit(layer, (cell) => (isDown ? cell.above : cell.below));
    }
  }
}

/** Fewer arrows cross if each cell is sorted by the mean place of its neighbours. */
function order(layers) {
  const number = (layer) => layer.forEach((cell, index) => (cell.x = (index + 0.5) / layer.length));
  layers.forEach(number);
  sweep(layers, 5, (layer, neighbours) => {
    for (const cell of layer) cell.wish = meanOf(neighbours(cell), cell.x);
    number(layer.sort((p, q) => p.wish - q.wish));
  });
}

function position(layers) {
  for (const cell of layers.flat()) cell.x = 0;
  sweep(layers, 9, (layer, neighbours) => {
    for (const cell of layer) {
      // Boxes follow boxes and lanes follow lanes, so that both run straight.
      const alike = neighbours(cell).filter((other) => other.isLane === cell.isLane);
      cell.wish = meanOf(alike.length ? alike : neighbours(cell), cell.x);
      cell.weight = cell.isLane ? 0.02 : alike.length ? 1 : 0.1;
    }
    separate(layer);
  });
  straightenLanes(layers);
  const cells = layers.flat();
  const left = cells.reduce((least, cell) => Math.min(least, cell.x - cell.width / 2), Infinity);
  let top = 0;
  for (const layer of layers) {
    const height = largest(layer.map((cell) => cell.height));
    for (const cell of layer) {
      cell.x -= left;
      cell.y = top + (height - cell.height) / 2;
      cell.band = [top, top + height];
    }
    top += height + GAP.down;
  }
  return { width: largest(cells.map((cell) => cell.x + cell.width / 2)), height: top - GAP.down };
}

const distance = (p, q) => (p.width + q.width) / 2 + (p.isLane && q.isLane ? GAP.lane : GAP.across);

/** The places nearest to the cells' wishes that keep them apart: cells that collide move as one. */
function separate(layer) {
  const runs = [];
  let offset = 0;
  layer.forEach((cell, index) => {
    cell.offset = offset += index ? distance(layer[index - 1], cell) : 0;
    const run = { start: index, weight: cell.weight, total: cell.weight * (cell.wish - offset) };
    while (runs.length && runs.at(-1).total / runs.at(-1).weight > run.total / run.weight) {
      const { start, weight, total } = runs.pop();
      Object.assign(run, { start, weight: run.weight + weight, total: run.total + total });
    }
    runs.push(run);
  });
  runs.forEach(({ start, weight, total }, index) => {
    for (const cell of layer.slice(start, runs[index + 1]?.start)) {
      cell.x = total / weight + cell.offset;
    }
  });
}

/** A lane that has room on all its layers becomes one straight line. */
function straightenLanes(layers) {
  for (const layer of layers) {
    layer.forEach((cell, index) => (cell.beside = [layer[index - 1], layer[index + 1]]));
  }
  const lanes = layers.flat().filter((cell) => cell.isLane && !cell.above[0].isLane);
  const whole = lanes.map((cell) => {
    const lane = [];
    for (; cell; cell = cell.below.find((next) => next.isLane)) lane.push(cell);
    return lane;
  });
  // The longest go first, and far out of the way; then all come back, the shortest first.
  whole.sort((p, q) => q.length - p.length);
  for (const isLeaving of [true, false]) {
    for (const lane of isLeaving ? whole : whole.toReversed()) {
      let [low, high] = [-Infinity, Infinity];
      for (const cell of lane) {
        const [left, right] = cell.beside;
        if (left) low = Math.max(low, left.x + distance(left, cell));
        if (right) high = Math.min(high, right.x - distance(cell, right));
      }
      const source = lane[0].above[0].x;
      const away = high === Infinity ? low + 400 : low === -Infinity ? high - 400 : source;
      const x = Math.max(low, Math.min(high, isLeaving && isFinite(away) ? away : source));
      if (low <= high) for (const cell of lane) cell.x = x;
    }
  }
}

/** Arrows leave and enter a box at places that lean towards their other ends. */
function stroke({ from, to, label }) {
  const towards = (cell, other, arrows) => {
    const reach = arrows.length > 1 ? Math.max(cell.width / 2 - 14, 0) : 0;
    return cell.x + Math.max(-reach, Math.min(reach, (other.x - cell.x) * 0.4));
  };
  const [start, end] = [towards(from, to, from.below), towards(to, from, to.above)];
  const points = [
    [start, from.y + from.height],
    [start, from.band[1]],
    [end, to.band[0]],
    [end, to.y],
  ];
  return { points, label, isLast: !to.isLane };
}
