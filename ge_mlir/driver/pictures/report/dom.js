"use strict";
// Making elements. Strings only ever become text nodes, so a model's names cannot become markup.

const SVG = document.getElementById("svg").content.firstChild.namespaceURI;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/** `html("a.row.active", {href}, ...children)`. Children that are falsy are left out. */
function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return fill(element, attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS(SVG, tag), attributes, children);
}

const ROWS_IN_A_BLOCK = 60;

/** Blocks of rows, each made by `rows(start, end)` when it nears the visible part of `scroller`.
 *  Until then a block holds `standIn(start, end)`, which the browser's search can find. */
function lazyBlocks(scroller, count, rows, standIn) {
  const starts = new Map();
  const end = (start) => Math.min(start + ROWS_IN_A_BLOCK, count);
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        if (!isIntersecting) continue;
        observer.unobserve(target);
        target.replaceChildren(...rows(starts.get(target), end(starts.get(target))));
      }
    },
    { root: scroller, rootMargin: "600px" },
  );
  const blocks = [];
  for (let start = 0; start < count; start += ROWS_IN_A_BLOCK) {
    const style = { containIntrinsicHeight: `auto ${(end(start) - start) * 18}px` };
    const block = html("div.block", { style }, (start ? standIn : rows)(start, end(start)));
    if (start) observer.observe(block);
    starts.set(block, start);
    blocks.push(block);
  }
  return blocks;
}

function counted(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

function scaled(value, base, units) {
  let unit = 0;
  for (; value >= base && unit < units.length - 1; unit++) value /= base;
  return `${value.toFixed(unit && value < 100 ? 1 : 0)} ${units[unit]}`;
}

const bytes = (count) => scaled(count, 1024, ["B", "KiB", "MiB", "GiB"]);
const flops = (count) => scaled(count, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const duration = (seconds) =>
  seconds > 0 && seconds < 1e-6 ? "<1 µs" : scaled(seconds * 1e6, 1000, ["µs", "ms", "s"]);
const signed = (number) => (number < 0 ? `−${-number}` : `+${number}`);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
