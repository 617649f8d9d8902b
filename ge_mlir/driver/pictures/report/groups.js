// The list of fusion groups, which filters and sorts, and one group with its stages.

const MOST_SHARERS = 14;
const PICTURE = "Ops";
const OP_OR_TYPE = /\bge\.[A-Z]\w*|tensor<[^>]*>/g;
/** The panes that the reader has asked for, whichever group is shown. None stands for all. */
const chosenPanes = new Set();

const secondsOf = (index) => profile?.[index]?.seconds;
const ORDERS = {
  Number: (index) => index,
  Work: (index) => -groups[index].flops,
  ...(profile && { Time: (index) => -(secondsOf(index) ?? 0) }),
};

/** All that the filter searches: what the group's page says, draws, or has in its IR. */
function groupText(group) {
  const { name, title, status, kernel, nodes, types, error } = group;
  const boxes = group.picture.boxes.flatMap((box) => [box.title, ...box.notes, ...box.types]);
  const lines = linesOf(group.files["group.mlir"] ?? group.files.IR);
  const inIR = lines.join("\n").match(OP_OR_TYPE) ?? [];
  return [name, title, status, kernel, error, nodes, types, boxes, inIR].flat().join(" ");
}

function groupRow(group, index) {
  const node = group.failedNode || group.nodes[0];
  return html(
    "a.row",
    { href: `#group-${index}`, title: [group.title, ...group.nodes].join("\n") },
    html("span.index", {}, group.name.replace("fusion_group_", "")),
    swatch(group.kind),
    html(
      "span.label",
      {},
      html("span.name", {}, group.title),
      tone(group) !== "good" && pill(group.status, tone(group)),
      node && html("span.node", {}, node),
    ),
    html("span.figure"),
  );
}

function sortControl(rows) {
  let [current, direction] = ["Number", 1];
  const show = () => {
    const isTimed = profile && current !== "Work";
    rows.forEach((row, index) => {
      const time = secondsOf(index) === undefined ? "" : duration(secondsOf(index));
      row.lastChild.textContent = isTimed ? time : flops(groups[index].flops);
    });
    for (const button of buttons) {
      const isRising = (current === "Number") === (direction === 1);
      const arrow = button.name === current ? (isRising ? " ↑" : " ↓") : "";
      button.textContent = button.name + arrow;
      button.setAttribute("aria-pressed", button.name === current);
    }
  };
  const onclick = ({ target: { name } }) => {
    [current, direction] = [name, name === current ? -direction : 1];
    const order = [...rows.keys()].sort((p, q) => direction * (ORDERS[name](p) - ORDERS[name](q)));
    const list = rows[0].parentElement;
    for (const index of order) list.append(rows[index]);
    list.scrollTop = 0;
    show();
  };
  const buttons = Object.keys(ORDERS).map((name) => html("button.chip", { name, onclick }));
  show();
  return [html("span.aside", {}, "Sort"), ...buttons];
}

function groupList() {
  const rows = groups.map(groupRow);
  const count = html("span.aside.count");
  let texts;
  const oninput = ({ target }) => {
    texts ??= groups.map((group) => groupText(group).toLowerCase());
    const words = target.value.toLowerCase().split(/\s+/);
    rows.forEach((row, index) => (row.hidden = !words.every((w) => texts[index].includes(w))));
    const shown = rows.filter((row) => !row.hidden).length;
    count.textContent = target.value ? `${shown} of ${rows.length}` : "";
  };
  const placeholder = "Filter by op, node, shape or status";
  const filter = html("input", { type: "search", placeholder, oninput });
  return sidebar([[filter, count], sortControl(rows)], rows);
}

/** The buttons that choose a group's panes, and the panes. Each is made when it is first shown. */
function groupPanes(group) {
  const makers = { [PICTURE]: () => picturePane(PICTURE, group.picture, report) };
  for (const [name, text] of Object.entries(group.files)) {
    const title = name === "IR" ? name : fileLink(`${group.name}/${name}`, name);
    makers[name] = () => fill(codePane(title, linesOf(text)), { "data-name": name }, []);
  }
  const names = Object.keys(makers);
  const stages = html("div.stages");
  const show = () => {
    const chosen = names.filter((name) => chosenPanes.has(name));
    stages.replaceChildren(...(chosen.length ? chosen : names).map((name) => makers[name]()));
    for (const each of buttons) {
      const isPressed = chosen.length ? chosen.includes(each.name) : each.name === "All";
      each.setAttribute("aria-pressed", isPressed);
    }
  };
  const onclick = ({ target: { name }, shiftKey, ctrlKey, metaKey }) => {
    if (name === "All" || !(shiftKey || ctrlKey || metaKey)) chosenPanes.clear();
    if (name !== "All" && !chosenPanes.delete(name)) chosenPanes.add(name);
    show();
  };
  const title = "Shift-click adds a pane";
  const button = (name) => html("button.chip", { name, title, onclick }, name);
  const buttons = ["All", ...names].map(button);
  show();
  return [html("div.chips", {}, buttons, html("span.aside.hint", {}, title)), stages];
}

function measuredText(index) {
  const { seconds, flops: work } = profile[index];
  const share = ((100 * seconds) / (profiledSeconds || 1)).toFixed(1);
  const speed = seconds && work ? `, ${flops(work / seconds)}/s` : "";
  return `Measured: ${duration(seconds)}, ${share}% of all groups${speed}`;
}

function groupDetail(index) {
  const group = groups[index];
  const others = sharers.get(group.kernel ?? index).filter((other) => other !== index);
  const link = (other) => html("a", { href: `#group-${other}` }, ` ${other}`);
  const more = others.length > MOST_SHARERS && " …";
  const sharing = [", shared with", ...others.slice(0, MOST_SHARERS).map(link), more];
  const facts = [group.name, group.types.join(", "), flops(group.flops), group.kernel];
  const nodes = group.nodes.map((name) =>
    html(name === group.failedNode ? "span.chip.failed" : "span.chip", {}, name),
  );
  const title = html("span.clip", { title: group.title }, group.title);
  return [
    html("h2", {}, title, pill(group.status, tone(group))),
    html("p.aside", {}, facts.filter(Boolean).join(" · "), others.length && sharing),
    profile?.[index] && html("p.measured", {}, measuredText(index)),
    group.error && html("p.error", {}, group.error),
    nodes.length && html("div.chips.nodes", {}, html("span.aside", {}, "Nodes"), nodes),
    ...groupPanes(group),
  ];
}
