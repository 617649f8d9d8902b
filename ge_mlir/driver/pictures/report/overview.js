// The first view: errors, totals, rankings and the graph.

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
  const checks = passes.map((pass) => pass.check?.verdict).filter(Boolean);
  const agreeing = checks.filter((verdict) => verdict === "agrees").length;
  return html(
    "div.cards",
    {},
    card("Ops", `${first.ops} → ${last.ops}`, "constants apart"),
    card("Constants", bytes(last.constantBytes), `from ${bytes(first.constantBytes)}`),
    card("Passes", `${ranPasses.length}`, `${changing} changed the IR`),
    groups.length && card("Fusion groups", `${groups.length}`, `${work} in all`),
    kernels && card("Kernels", `${kernels}`, `for ${counted(native, "group")}`),
    checks.length && card("Numeric check", `${agreeing} of ${checks.length}`, "changes agree"),
    profile && card("Measured", duration(profiledSeconds), "in all groups"),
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

function slowestGroups() {
  const rows = Object.entries(profile).map(([index, { seconds }]) => ({
    label: [swatch(groups[index].kind), groups[index].title],
    notes: [groups[index].nodes[0] ?? groups[index].name],
    value: seconds,
    href: `#group-${index}`,
  }));
  return ranking("Slowest groups", rows.sort((p, q) => q.value - p.value).slice(0, 8), duration);
}

function runError() {
  if (failedPass === undefined) return html("p.error", {}, report.error);
  return html("a.error", { href: `#pass-${failedPass}` }, report.error);
}

function overview() {
  if (!passes.length) {
    const note = "The run stopped before it dumped anything. Any files beside this page are older.";
    return html("div.facts", {}, runError(), html("p.aside", {}, note));
  }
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
    report.error && runError(),
    errors,
    cards(),
    profile && slowestGroups(),
    timeRankings(),
    ranking("Work by kernel", kernels.sort((p, q) => q.value - p.value).slice(0, 200), flops),
  );
  const title = groups.length ? "The graph of fusion groups" : "The graph after the last pass";
  return html("div.overview", {}, facts, picturePane(title, report.graph, report));
}
