// The report's data, and what several views make of it.

const read = (id) => JSON.parse(document.getElementById(id).textContent);
const report = read("data");
const times = read("times");
const { passes, groups, compilation } = report;
const linesOf = (text) => report.texts[text].map((line) => report.lines[line]);
const isInput = (index) => passes[index].name === "input";
const hasChanged = (index) => !isInput(index) && passes[index].text !== passes[index - 1].text;
const ranPasses = [...passes.keys()].filter((index) => !isInput(index));
const failedPass = ranPasses.find((index) => passes[index].error);
const failed = groups.filter((group) => group.error);
const byNumpy = groups.filter((group) => tone(group) === "slow");
const sharers = Map.groupBy(groups.keys(), (index) => groups[index].kernel ?? index);
/** By group, the {seconds, flops} that `--profile` measured. */
const profile = times?.groups;
const profiledSeconds = sum(Object.values(profile ?? {}).map((each) => each.seconds));
const remarkCount = (pass) => sum(pass.remarks.map((remark) => remark.places.length || 1));

function tone(group) {
  if (group.error) return "bad";
  return { "by NumPy": "slow", "not run": "plain" }[group.status] ?? "good";
}

const pill = (text, tone) => html(`span.pill.${tone}`, {}, text);
const swatch = (kind) => html("i.swatch", { style: { background: report.colours[kind][1] } });

function bar(share) {
  return html("span.bar", {}, html("i", { style: { width: `${100 * (share || 0)}%` } }));
}

/** A list of rows under its controls, beside the place for the chosen row's details. */
function sidebar(controls, rows) {
  const parts = [controls.map((x) => html("div.control", {}, x)), html("div.rows", {}, rows)];
  return html("div.split", {}, html("nav.pane", {}, ...parts), html("article"));
}
