// Showing MLIR, LLVM IR, assembly and PTX, alone or as a diff.

const TOKENS = new RegExp(
  [
    /(?<comment>(?:\/\/|(?<=^|\s)[;#] ).*)/,
    /(?<string>"(?:[^"\\]|\\.)*")/,
    /(?<value>[%@^][\w.$-]+)/,
    /(?<type>\b(?:tensor|memref|vector)<[^>]*>|\b(?:u?i\d+|b?f\d+|index|ptr|float|double)\b)/,
    /(?<op>(?<=^\s+|^|%\S+ = )[a-z][\w.]*(?=[ (\t;]|$))/,
    /(?<number>(?<![\w.])-?\d[\w.+-]*)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);
const LONGEST_COLOURED = 4000;
const CONTEXT_LINES = 2;

function coloured(line) {
  if (line.length > LONGEST_COLOURED) return [line];
  const parts = [];
  let end = 0;
  for (const match of line.matchAll(TOKENS)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    parts.push(line.slice(end, match.index), html(`span.${kind}`, {}, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, line.slice(end)];
}

function marked(line, ranges) {
  const parts = [];
  let end = 0;
  for (const [start, stop] of ranges) {
    const between = line.slice(end, start);
    if (parts.length && !between.trim()) parts.at(-1).append(line.slice(end, stop));
    else parts.push(between, html("mark", {}, line.slice(start, stop)));
    end = stop;
  }
  return [...parts, line.slice(end)];
}

function codePane(title, lines, href) {
  const scroller = html("div.code");
  const row = (line, number) => html("div.line", { "data-n": number }, coloured(line));
  const blocks = lazyBlocks(
    scroller,
    lines.length,
    (start, end) => lines.slice(start, end).map((line, index) => row(line, start + index + 1)),
    (start, end) => lines.slice(start, end).join("\n"),
  );
  const columns = largest(lines.map((line) => line.length + 3 * line.split("\t").length));
  scroller.append(html("div", { style: { minWidth: `${columns + 8}ch` } }, blocks));
  const name = href ? html("a", { href }, title) : title;
  const heading = html("h3", {}, name, html("span.aside", {}, counted(lines.length, "line")));
  return html("section.pane.stage", { "data-name": title }, heading, scroller);
}

function diffPane(titles, before, after) {
  const rows = diffRows(before, after);
  const scroller = html("div.code.diff");
  const draw = ({ old, new: now, same }) => {
    const lines = [before[old], after[now]];
    const words = !same && old !== null && now !== null && changedWords(...lines);
    const cells = [old, now].map((index, side) => {
      if (index === null) return html("div.line.absent");
      const kind = same ? "same" : ["removed", "added"][side];
      const text = words ? marked(lines[side], words[side]) : coloured(lines[side]);
      return html(`div.line.${kind}`, { "data-n": index + 1 }, text);
    });
    return html("div.pair", {}, cells);
  };
  const blocks = (items) =>
    lazyBlocks(
      scroller,
      items.length,
      (start, end) => items.slice(start, end).map((x) => (x.hidden ? fold(x.hidden) : draw(x))),
      (start, end) => items.slice(start, end).map((x) => after[x.new] ?? before[x.old]).join("\n"),
    );
  const fold = (hidden) => {
    const onclick = ({ target }) => target.replaceWith(html("div", {}, blocks(hidden)));
    return html("button.fold", { onclick }, counted(hidden.length, "unchanged line"));
  };
  fill(scroller, {}, blocks(folded(rows)));
  const count = (side) => rows.filter((row) => !row.same && row[side] !== null).length;
  const heading = html(
    "h3.pair",
    {},
    html("span", {}, titles[0], html("span.aside.minus", {}, `−${count("old")}`)),
    html("span", {}, titles[1], html("span.aside.plus", {}, `+${count("new")}`)),
  );
  return html("section.pane", {}, heading, scroller);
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
