// Showing MLIR, LLVM IR, assembly and PTX.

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

function codePane(title, lines) {
  const scroller = html("div.code");
  const row = (line, number) => html("div.line", { "data-n": number }, coloured(line));
  const blocks = lazyBlocks(
    scroller,
    lines.length,
    (start, end) => lines.slice(start, end).map((line, index) => row(line, start + index + 1)),
    (start, end) => lines.slice(start, end).join("\n"),
  );
  fill(scroller, {}, blocks);
  const heading = html("h3", {}, title, html("span.aside", {}, counted(lines.length, "line")));
  return html("section.pane.stage", {}, heading, scroller);
}
