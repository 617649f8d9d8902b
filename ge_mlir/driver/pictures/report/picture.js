// Drawing a laid-out graph as SVG, in a pane that scrolls and zooms.

const MOST_UNASKED = { boxes: 2500, laneLength: 20000 };
const LONGEST_LINE = 32;
const MARGIN = 16;
const SMALLEST_LEGIBLE = 0.5;
const FONTS = { title: [12.5, 600], note: [10.5, 400], type: [10.5, 400] };
const ruler = document.createElement("canvas").getContext("2d");

function shortened(text) {
  const letters = [...text];
  if (letters.length <= LONGEST_LINE) return text;
  return `${letters.slice(0, 9).join("")}…${letters.slice(10 - LONGEST_LINE).join("")}`;
}

/** A long group's title is broken between its ops. */
function titleLines(box) {
  if (box.group === undefined) return [shortened(box.title)];
  const lines = [];
  for (const op of box.title.split(" + ")) {
    if (!lines.length) lines.push(op);
    else if (lines.at(-1).length + op.length + 3 > LONGEST_LINE) lines.push(`+ ${op}`);
    else lines.push(`${lines.pop()} + ${op}`);
  }
  return lines.length > 3 ? [`${lines[0]} …`, lines.at(-2), lines.at(-1)] : lines;
}

function measured(box, family) {
  const lines = [
    ...titleLines(box).map((text) => ({ text, role: "title" })),
    ...box.notes.map((text) => ({ text: shortened(text), role: "note" })),
    ...box.types.map((text) => ({ text: shortened(text), role: "type" })),
  ];
  const widths = lines.map(({ text, role }) => {
    ruler.font = `${FONTS[role][1]} ${FONTS[role][0]}px ${family}`;
    return ruler.measureText(text).width;
  });
  return { box, lines, width: Math.ceil(largest(widths)) + 22, height: 14 * lines.length + 11 };
}

function drawBox({ box, lines, x, y, width, height }, report) {
  const [fill, stroke] = report.colours[box.kind];
  const group = report.groups[box.group];
  const rx = box.kind === "port" ? Math.min(height / 2, 16) : 7;
  const parts = [
    svg("title", {}, [box.title, ...box.notes, ...box.types].join("\n")),
    svg("rect", { x: x - width / 2, y, width, height, rx, fill, stroke }),
    ...lines.map(({ text, role }, index) => {
      const [size, weight] = FONTS[role];
      const font = { "font-size": size, "font-weight": weight };
      return svg("text", { x, y: y + 16 + 14 * index, class: role, ...font }, text);
    }),
  ];
  if (!group) return svg("g", { class: `box ${box.failed ? "bad" : box.kind}` }, parts);
  return svg("a", { class: `box ${tone(group)}`, href: `#group-${box.group}` }, parts);
}

function drawStrokes(strokes) {
  const [lines, heads, labels] = [[], [], []];
  for (const { points, label, isLast } of strokes) {
    const [[x1, y0], [, y1], [x2, y2], [, y3]] = points;
    const [middle, tip] = [(y1 + y2) / 2 - (isLast ? 3 : 0), isLast ? 6 : 0];
    lines.push(`M${x1} ${y0}V${y1}C${x1} ${middle} ${x2} ${middle} ${x2} ${y2 - tip}V${y3 - tip}`);
    if (isLast) heads.push(`M${x2} ${y3}l-3.5 -7h7z`);
    if (label) labels.push(svg("text", { x: x2 + 11, y: y3 - 5, class: "label" }, label));
  }
  const paths = [];
  // Short paths, so that the browser paints only those in view.
  for (let start = 0; start < lines.length; start += 50) {
    paths.push(svg("path", { class: "arrow", d: lines.slice(start, start + 50).join("") }));
    paths.push(svg("path", { class: "head", d: heads.slice(start, start + 50).join("") }));
  }
  return [...paths, ...labels];
}

function isQuick({ boxes, arrows }) {
  return boxes.length <= MOST_UNASKED.boxes && laneLength(boxes, arrows) <= MOST_UNASKED.laneLength;
}

function picturePane(title, picture, report) {
  const canvas = html("div.canvas");
  let zoom = () => {};
  const draw = () => {
    const family = getComputedStyle(document.body).fontFamily;
    const cells = picture.boxes.map((box) => measured(box, family));
    const laid = layOut(cells, picture.arrows);
    const [width, height] = [laid.width + 2 * MARGIN, laid.height + 2 * MARGIN];
    const image = svg(
      "svg",
      { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}`, width, height },
      drawStrokes(laid.strokes),
      cells.map((cell) => drawBox(cell, report)),
    );
    let scale = 1;
    zoom = (factor) => {
      const [x, y] = [canvas.clientWidth / 2, canvas.scrollTop ? canvas.clientHeight / 2 : 0];
      const left = (canvas.scrollLeft + x) * factor - x;
      const top = (canvas.scrollTop + y) * factor - y;
      scale *= factor;
      fill(image, { width: width * scale, height: height * scale }, []);
      canvas.scrollTo(left, top);
    };
    canvas.replaceChildren(image);
    // Its width is known only once the pane is in the page.
    queueMicrotask(() => {
      const fitting = Math.min(1, (canvas.clientWidth - 1) / width);
      zoom(fitting < SMALLEST_LEGIBLE ? 0.85 : fitting);
      const bad = cells.find(({ box }) => box.failed || report.groups[box.group]?.error);
      const first = bad ?? cells.find((cell) => cell.rank === 0);
      canvas.scrollLeft = (first.x + MARGIN) * scale - canvas.clientWidth / 2;
      if (!bad) return;
      canvas.scrollTop = (bad.y + bad.height / 2 + MARGIN) * scale - canvas.clientHeight / 2;
    });
  };
  const count = picture.boxes.length;
  if (!count) canvas.append(html("p.empty", {}, "There is no graph to draw."));
  else if (isQuick(picture)) draw();
  else canvas.append(html("button.ask", { onclick: draw }, `Draw ${count} boxes`));
  const button = (text, title, by) => html("button", { title, onclick: () => zoom(by) }, text);
  const tools = html("span.tools", {}, button("−", "Zoom out", 0.8), button("+", "Zoom in", 1.25));
  return html("section.pane.picture", {}, html("h3", {}, title, tools), canvas);
}
