// The three views, and the addresses that lead to them: #overview, #pass-N and #group-N.

const read = (id) => JSON.parse(document.getElementById(id).textContent);
const report = read("data");
const times = read("times");
const { passes, groups, compilation } = report;
const linesOf = (text) => report.texts[text].map((line) => report.lines[line]);
const isInput = (index) => passes[index].name === "input";
const hasChanged = (index) => !isInput(index) && passes[index].text !== passes[index - 1].text;
const ranPasses = [...passes.keys()].filter((index) => !isInput(index));
const failed = groups.filter((group) => group.error);
const byNumpy = groups.filter((group) => tone(group) === "slow");
const sharers = Map.groupBy(groups.keys(), (index) => groups[index].kernel ?? index);
const hiddenStages = new Set();
const MOST_CHIPS = 14;

const pill = (text, tone) => html(`span.pill.${tone}`, {}, text);
const swatch = (kind) => html("i.swatch", { style: { background: report.colours[kind][1] } });

function bar(share) {
  return html("span.bar", {}, html("i", { style: { width: `${100 * (share || 0)}%` } }));
}

function verdict() {
  if (report.error) return pill("failed", "bad");
  if (failed.length) return pill(`${counted(failed.length, "group")} failed`, "bad");
  if (!compilation) return pill(counted(ranPasses.length, "pass", "passes"), "good");
  if (passes.at(-1).name !== "fuse-groups") return pill("dynamic shapes", "slow");
  if (byNumpy.length) return pill(`${counted(byNumpy.length, "group")} by NumPy`, "slow");
  const stage = compilation.stoppedAfter;
  return pill(stage ? `stopped after ${stage}` : "compiled", "good");
}

// Overview

function card(label, value, note) {
  const parts = [html("span", {}, label), html("strong", {}, value), html("span", {}, note)];
  return html("div.card", {}, parts);
}

function cards() {
  const [first, last] = [passes[0], passes.at(-1)];
  const kernels = [...sharers.keys()].filter((key) => typeof key === "string").length;
  const native = groups.filter((group) => group.kernel).length;
  const changing = ranPasses.filter(hasChanged).length;
  const work = flops(sum(groups.map((group) => group.flops)));
  return html(
    "div.cards",
    {},
    card("Ops", `${first.ops} → ${last.ops}`, "constants apart"),
    card("Constants", bytes(last.constantBytes), `from ${bytes(first.constantBytes)}`),
    card("Passes", `${ranPasses.length}`, `${changing} changed the IR`),
    groups.length && card("Fusion groups", `${groups.length}`, `${work} in all`),
    kernels && card("Kernels", `${kernels}`, `for ${counted(native, "group")}`),
  );
}

function ranking(title, rows, format) {
  const most = largest(rows.map((row) => row.value));
  const drawn = rows.map(({ label, notes = [], value, href }) =>
    html(
      href ? "a.rank" : "div.rank",
      href ? { href } : {},
      html("span.clip", {}, label),
      notes.map((note) => html("span.aside", {}, note)),
      bar(value / most),
      html("span.figure", {}, format(value)),
    ),
  );
  if (!rows.length) return null;
  return html("section.pane", {}, html("h3", {}, title), html("div.ranks", {}, drawn));
}

function timeRankings() {
  if (!times) return html("p.aside", {}, "Times are left out, because SOURCE_DATE_EPOCH was set.");
  const stages = Object.entries(times.stages).map(([label, value]) => ({ label, value }));
  const slowest = [...Map.groupBy(ranPasses, (index) => passes[index].name)]
    .map(([label, runs]) => ({
      label,
      notes: [counted(runs.length, "run")],
      value: sum(runs.map((index) => times.passes[index])),
      href: `#pass-${runs.find(hasChanged) ?? runs[0]}`,
    }))
    .sort((p, q) => q.value - p.value);
  return html(
    "div.columns",
    {},
    ranking("Stages, dumps included", stages, duration),
    ranking("Slowest passes", slowest.slice(0, stages.length || 12), duration),
  );
}

function overview() {
  const kernels = [...sharers.values()].map((indices) => {
    const group = groups[indices[0]];
    return {
      label: [swatch(group.kind), group.title],
      notes: [group.types.join(", "), `×${indices.length}`],
      value: group.flops * indices.length,
      href: `#group-${indices[0]}`,
    };
  });
  const errors = failed.map((group) =>
    html("a.error", { href: `#group-${groups.indexOf(group)}` }, group.error),
  );
  const facts = html(
    "div.facts",
    {},
    report.error && html("p.error", {}, report.error),
    errors,
    cards(),
    timeRankings(),
    ranking("Work by kernel", kernels.sort((p, q) => q.value - p.value).slice(0, 200), flops),
  );
  const title = groups.length ? "The graph of fusion groups" : "The graph after the last pass";
  return html("div.overview", {}, facts, picturePane(title, report.graph, report));
}

// Passes

function passList() {
  const slowest = times && largest(times.passes);
  const rows = passes.map((pass, index) => {
    const change = isInput(index) ? 0 : pass.ops - passes[index - 1].ops;
    const isTimed = times && !isInput(index);
    return html(
      isInput(index) || hasChanged(index) ? "a.row" : "a.row.idle",
      { href: `#pass-${index}` },
      html("span.index", {}, `${index}`),
      html("span.clip", { title: pass.name }, pass.name),
      change && html(`span.aside.${change < 0 ? "minus" : "plus"}`, {}, signed(change)),
      isTimed && bar(times.passes[index] / slowest),
      isTimed && html("span.figure", {}, duration(times.passes[index])),
    );
  });
  const onchange = ({ target }) => {
    for (const row of rows) row.hidden = target.checked && row.matches(".idle");
  };
  const toggle = html("input", { type: "checkbox", onchange });
  return sidebar(html("label", {}, toggle, "Only those that changed the IR"), rows);
}

function passDetail(index) {
  const [pass, previous] = [passes[index], passes[index - 1]];
  const link = ({ file }) => html("a", { href: `passes/${encodeURIComponent(file)}` }, file);
  const chips = (isInput(index) ? [] : pass.change).map(([name, change]) =>
    html("span.chip", {}, name, html(`b.${change < 0 ? "minus" : "plus"}`, {}, signed(change))),
  );
  const facts = [
    times && !isInput(index) && duration(times.passes[index]),
    hasChanged(index) ? `${previous.ops} → ${counted(pass.ops, "op")}` : counted(pass.ops, "op"),
    !isInput(index) && !hasChanged(index) && "changed nothing",
  ];
  return [
    html("h2", {}, pass.name, html("span.aside", {}, facts.filter(Boolean).join(" · "))),
    chips.length && html("div.chips", {}, chips),
    hasChanged(index)
      ? diffPane([link(previous), link(pass)], linesOf(previous.text), linesOf(pass.text))
      : codePane(pass.file, linesOf(pass.text), link(pass).getAttribute("href")),
  ];
}

// Groups

function groupList() {
  const rows = groups.map((group, index) =>
    html(
      "a.row",
      { href: `#group-${index}`, title: group.title },
      html("span.index", {}, group.name.replace("fusion_group_", "")),
      swatch(group.kind),
      html("span.clip", {}, group.title),
      tone(group) !== "good" && pill(group.status, tone(group)),
    ),
  );
  const texts = groups.map(({ name, title, status, kernel, nodes, types }) =>
    [name, title, status, kernel, nodes, types].join(" ").toLowerCase(),
  );
  const oninput = ({ target }) => {
    const words = target.value.toLowerCase().split(/\s+/);
    rows.forEach((row, index) => (row.hidden = !words.every((w) => texts[index].includes(w))));
  };
  const placeholder = "Filter by op, node, shape or status";
  return sidebar(html("input", { type: "search", placeholder, oninput }), rows);
}

function groupDetail(index) {
  const group = groups[index];
  const panes = Object.entries(group.files).map(([name, text]) =>
    codePane(name, linesOf(text), name !== "IR" && `${group.name}/${name}`),
  );
  const toggles = panes.map((pane) => {
    const name = pane.dataset.name;
    const button = html("button.chip", {}, name);
    const show = () => button.setAttribute("aria-pressed", !(pane.hidden = hiddenStages.has(name)));
    button.onclick = () => {
      if (!hiddenStages.delete(name)) hiddenStages.add(name);
      show();
    };
    show();
    return button;
  });
  const others = sharers.get(group.kernel ?? index).filter((other) => other !== index);
  const links = others.slice(0, MOST_CHIPS).map((n) => html("a", { href: `#group-${n}` }, ` ${n}`));
  const facts = [group.name, group.types.join(", "), flops(group.flops), group.kernel];
  const more = others.length > MOST_CHIPS && " …";
  // The group and its launch are short and wide; a kernel's stages are long and narrow.
  const isShort = (pane) => /^(group|instruction)\./.test(pane.dataset.name);
  const shelves = [panes.filter(isShort), panes.filter((pane) => !isShort(pane))];
  const stages = html("div.stages", {}, shelves.map((shelf) => html("div.shelf", {}, shelf)));
  const title = html("span.clip", { title: group.title }, group.title);
  const sharing = links.length ? [", shared with", ...links, more] : [];
  return [
    html("h2", {}, title, pill(group.status, tone(group))),
    html("p.aside", {}, facts.filter(Boolean).join(" · "), sharing),
    group.error && html("p.error", {}, group.error),
    html("div.chips", {}, toggles),
    html("div.group", {}, picturePane("Ops", group.picture, report), stages),
  ];
}

// Moving about

function sidebar(control, rows) {
  const list = html("nav.pane", {}, html("div.control", {}, control), html("div.rows", {}, rows));
  return html("div.split", {}, list, html("article"));
}

const VIEWS = {
  overview: { label: "Overview", make: overview },
  pass: { label: "Passes", items: passes, make: passList, detail: passDetail },
  group: { label: "Fusion groups", items: groups, make: groupList, detail: groupDetail },
};

function show() {
  const [, name, number] = /^#(pass|group)-(\d+)$/.exec(location.hash) ?? [];
  const view = VIEWS[name]?.items[+number] ? VIEWS[name] : VIEWS.overview;
  for (const other of Object.values(VIEWS)) {
    other.tab.classList.toggle("active", other === view);
    if (other.element) other.element.hidden = other !== view;
  }
  view.element ??= document.querySelector("main").appendChild(view.make());
  if (!view.detail) return;
  view.tab.href = location.hash;
  view.element.querySelector(".row.active")?.classList.remove("active");
  const row = view.element.querySelectorAll(".row")[+number];
  row.classList.add("active");
  view.element.lastChild.replaceWith(html("article", {}, view.detail(+number)));
  row.scrollIntoView({ block: "nearest" });
}

function step(event) {
  const direction = { j: "nextElementSibling", k: "previousElementSibling" }[event.key];
  if (!direction || event.ctrlKey || event.metaKey || event.target.type === "search") return;
  let row = document.querySelector(".split:not([hidden]) .row.active")?.[direction];
  while (row?.hidden) row = row[direction];
  row?.click();
}

function start() {
  const first = { overview: "", pass: `-${ranPasses.find(hasChanged) ?? 0}`, group: "-0" };
  for (const [name, view] of Object.entries(VIEWS)) {
    view.tab = html("a.tab", { href: `#${name}${first[name]}` }, view.label);
    view.tab.hidden = view.items?.length === 0;
  }
  document.title = [report.model, "ge-mlir"].filter(Boolean).join(" · ");
  fill(document.querySelector("header"), {}, [
    html("span.brand", {}, "ge-mlir"),
    html("h1.clip", {}, report.model),
    compilation && pill(compilation.target, "plain"),
    verdict(),
    html("nav", {}, Object.values(VIEWS).map((view) => view.tab)),
  ]);
  addEventListener("hashchange", show);
  addEventListener("keydown", step);
  show();
}

start();
