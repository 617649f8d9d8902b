// Two texts side by side: folding what is the same, searching both, and copying from one.

const CONTEXT_LINES = 2;
const SIDES = ["old", "new"];

function diffPane(titles, before, after) {
  const [texts, rows] = [[before, after], diffRows(before, after)];
  const scroller = html("div.code.diff", { "data-side": "new" });
  // Every row is in the page as plain text from the start, where a search finds it.
  for (const row of rows) row.element = plainPair(row, texts);
  const blocks = (items) =>
    lazyBlocks(
      scroller,
      items.length,
      (start, end) => items.slice(start, end).map((item) => painted(item, texts)),
      (start, end) => items.slice(start, end).map((item) => item.element),
    );
  const items = folded(rows);
  for (const item of items) if (item.hidden) item.element = fold(item.hidden, blocks);
  fill(scroller, { onmousedown: chooseSide }, blocks(items));
  const count = (side) => rows.filter((row) => !row.same && row[side] !== null).length;
  const heading = html(
    "h3.pair",
    {},
    html("span", {}, titles[0], html("span.aside.minus", {}, `−${count("old")}`)),
    html("span", {}, titles[1], html("span.aside.plus", {}, `+${count("new")}`)),
  );
  return html("section.pane", {}, searchBox(rows), heading, scroller);
}

function plainPair(row, texts) {
  const cells = SIDES.map((side, n) => {
    if (row[side] === null) return html("div.line.absent");
    const kind = row.same ? "same" : ["removed", "added"][n];
    return html(`div.line.${side}.${kind}`, { "data-n": row[side] + 1 }, texts[n][row[side]]);
  });
  return html("div.pair", {}, cells);
}

/** The item's element, with a row's syntax coloured or its changed words marked. */
function painted(item, texts) {
  if (item.hidden) return item.element;
  const lines = SIDES.map((side, n) => texts[n][item[side]]);
  const words = !item.same && !lines.includes(undefined) && changedWords(...lines);
  lines.forEach((line, n) => {
    if (line === undefined) return;
    item.element.children[n].replaceChildren(...(words ? marked(line, words[n]) : coloured(line)));
  });
  return item.element;
}

/** The rows, with each run that is far from any change as one item {hidden}. */
function folded(rows) {
  const items = [];
  rows.forEach((row, index) => {
    const near = rows.slice(Math.max(index - CONTEXT_LINES, 0), index + CONTEXT_LINES + 1);
    if (near.some((other) => !other.same)) items.push(row);
    else if (items.at(-1)?.hidden) items.at(-1).hidden.push(row);
    else items.push({ hidden: [row] });
  });
  return items.map((item) => (item.hidden?.length === 1 ? item.hidden[0] : item));
}

function fold(rows, blocks) {
  const onclick = () => button.parentElement.replaceChildren(html("div", {}, blocks(rows)));
  const button = html("button.fold", { onclick }, counted(rows.length, "unchanged line"));
  const inside = html("div", { hidden: "until-found" }, rows.map((row) => row.element));
  // The browser's own search unfolds these. They stay plain, as colouring would lose its match.
  inside.addEventListener("beforematch", () => button.remove());
  return html("div.folded", {}, button, inside);
}

/** Enter goes to the next row that holds the text, and Shift+Enter to the one before. */
function searchBox(rows) {
  const count = html("span.aside.count");
  let [matches, at] = [[], 0];
  const go = (step) => {
    matches[at]?.classList.remove("found");
    at = (at + step + matches.length) % matches.length || 0;
    const total = matches.length ? `${at + 1} of ${matches.length}` : "no line";
    count.textContent = input.value && total;
    matches[at]?.closest(".folded")?.querySelector(".fold")?.click();
    matches[at]?.classList.add("found");
    matches[at]?.scrollIntoView({ block: "center" });
  };
  const oninput = () => {
    const text = input.value.toLowerCase();
    const holds = (cell) => text && cell.textContent.toLowerCase().includes(text);
    matches[at]?.classList.remove("found");
    [matches, at] = [rows.map((row) => row.element).filter((x) => [...x.children].some(holds)), 0];
    go(0);
  };
  const onkeydown = ({ key, shiftKey }) => void (key === "Enter" && go(shiftKey ? -1 : 1));
  const placeholder = "Search both sides, folded lines too";
  const input = html("input", { type: "search", placeholder, oninput, onkeydown });
  return html("div.control", {}, input, count);
}

/** Only the side on which a selection starts can be selected. Shift extends the one there is. */
function chooseSide({ target, currentTarget, shiftKey, button }) {
  const cell = target.closest(".line");
  if (cell && !shiftKey && !button) currentTarget.dataset.side = SIDES[+!cell.nextSibling];
}

/** Browsers differ in what they copy of cells that cannot be selected, so the text is made here.
 *  It has the folded lines too, and so is one unbroken piece of the file. */
function copyOneSide(event) {
  const selection = getSelection();
  if (selection.isCollapsed || event.target.type === "search") return;
  const [first, last] = [0, selection.rangeCount - 1].map((n) => selection.getRangeAt(n));
  const diffs = [...document.querySelectorAll(".diff")];
  const diff = diffs.find((x) => x.contains(first.startContainer) || x.contains(last.endContainer));
  if (!diff) return;
  const whole = first.cloneRange();
  whole.setEnd(last.endContainer, last.endOffset);
  const cells = [...diff.querySelectorAll(`.line.${diff.dataset.side}`)];
  const lines = cells.filter((cell) => whole.intersectsNode(cell)).map((cell) => {
    const part = document.createRange();
    part.selectNodeContents(cell);
    if (cell.contains(whole.startContainer)) part.setStart(whole.startContainer, whole.startOffset);
    if (cell.contains(whole.endContainer)) part.setEnd(whole.endContainer, whole.endOffset);
    return part.toString();
  });
  event.clipboardData.setData("text/plain", lines.join("\n"));
  event.preventDefault();
}
