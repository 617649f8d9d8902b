// Comparing two texts of IR.

/** The pairs [i, j], rising in both, at which the keys `a[i]` and `b[j]` are taken as the same.
 *  As in a patience diff, the rarest keys anchor the rest, which keeps the work close to linear. */
function align(a, b) {
  const pairs = [];
  const ranges = [[0, a.length, 0, b.length]];
  while (ranges.length) {
    let [i, iEnd, j, jEnd] = ranges.pop();
    while (i < iEnd && j < jEnd && a[i] === b[j]) pairs.push([i++, j++]);
    while (i < iEnd && j < jEnd && a[iEnd - 1] === b[jEnd - 1]) pairs.push([--iEnd, --jEnd]);
    const anchors = longestRising(rarestPairs(places(a, i, iEnd), places(b, j, jEnd)));
    for (const pair of anchors) {
      ranges.push([i, pair[0], j, pair[1]]);
      pairs.push(pair);
      [i, j] = [pair[0] + 1, pair[1] + 1];
    }
    if (anchors.length) ranges.push([i, iEnd, j, jEnd]);
  }
  return pairs.sort((p, q) => p[0] - q[0]);
}

function places(keys, start, end) {
  const found = new Map();
  for (let index = start; index < end; index++) {
    if (!found.has(keys[index])) found.set(keys[index], []);
    found.get(keys[index]).push(index);
  }
  return found;
}

function rarestPairs(left, right) {
  const shared = [...left].filter(([key]) => right.has(key)).map(([k, at]) => [at, right.get(k)]);
  const rarity = ([is, js]) => is.length + js.length;
  const least = shared.reduce((found, each) => Math.min(found, rarity(each)), Infinity);
  return shared
    .filter((each) => rarity(each) === least)
    .flatMap(([is, js]) => is.slice(0, js.length).map((i, n) => [i, js[n]]))
    .sort((p, q) => p[0] - q[0]);
}

function longestRising(pairs) {
  const tails = [];
  for (const pair of pairs) {
    let [low, high] = [0, tails.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (tails[middle].pair[1] < pair[1]) low = middle + 1;
      else high = middle;
    }
    tails[low] = { pair, before: tails[low - 1] };
  }
  const rising = [];
  for (let link = tails.at(-1); link; link = link.before) rising.push(link.pair);
  return rising.reverse();
}

const QUOTED_OR_NUMBERED = /"(?:[^"\\]|\\.)*"|%\d+\b/g;
const withoutNumbers = (line) => line.replace(QUOTED_OR_NUMBERED, (x) => (x[0] === "%" ? "%" : x));

/** Rows {old, new, same}, with the index of a line on each side that has one.
 *  The printer numbers unnamed values afresh in each text. A line is the same if only those numbers
 *  differ, and each still means the value that it meant. */
function diffRows(before, after) {
  const rows = [];
  const renamed = new Map();
  let [i, j] = [0, 0];
  const pairs = align(before.map(withoutNumbers), after.map(withoutNumbers));
  for (const [nextI, nextJ] of [...pairs, [before.length, after.length]]) {
    for (const [old, now] of changedRows(before, i, nextI, after, j, nextJ)) {
      if (old !== null) define(renamed, before[old], now === null ? "" : after[now]);
      rows.push({ old, new: now, same: false });
    }
    if (nextI === before.length) break;
    define(renamed, before[nextI], after[nextJ]);
    const numbers = after[nextJ].match(QUOTED_OR_NUMBERED);
    const same = (before[nextI].match(QUOTED_OR_NUMBERED) ?? []).every(
      (name, n) => (renamed.get(name) ?? name) === numbers[n],
    );
    rows.push({ old: nextI, new: nextJ, same });
    [i, j] = [nextI + 1, nextJ + 1];
  }
  return rows;
}

function definedBy(line) {
  const head = /^\s*(?:(?:\^|func\.func ).*|%[^=]*(?= = ))/.exec(line);
  return head?.[0].match(/%[\w.$-]+/g) ?? [];
}

function define(renamed, old, now) {
  const names = definedBy(now);
  definedBy(old).forEach((name, n) => renamed.set(name, names[n] ?? "gone"));
}

/** Changed lines that define one name by one kind of op stand side by side. */
function changedRows(before, i, iEnd, after, j, jEnd) {
  const subject = (line) => withoutNumbers(/^\s*([^(<{#]*?)(?:[(<{#]| dense|$)/.exec(line)[1]);
  const pairs = align(before.slice(i, iEnd).map(subject), after.slice(j, jEnd).map(subject));
  const rows = [];
  let [old, now] = [i, j];
  for (const [p, q] of [...pairs, [iEnd - i, jEnd - j]]) {
    while (old < i + p || now < j + q) {
      rows.push([old < i + p ? old++ : null, now < j + q ? now++ : null]);
    }
    if (old < iEnd) rows.push([old++, now++]);
  }
  return rows;
}

/** For each of two lines, the ranges [start, end] of the words that the other lacks. */
function changedWords(old, now) {
  const words = [old, now].map((line) => [...line.matchAll(/%?[\w.]+|\S/g)]);
  const changed = words.map((side) => new Set(side));
  for (const pair of align(...words.map((side) => side.map((word) => word[0])))) {
    pair.forEach((index, side) => changed[side].delete(words[side][index]));
  }
  return changed.map((side) => [...side].map((word) => [word.index, word.index + word[0].length]));
}
