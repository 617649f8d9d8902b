// The list of passes, and one pass: its error, its check, its remarks and its diff.

const CHECK_TONES = { agrees: "good", "partly checked": "slow", unchecked: "slow", differs: "bad" };

function passRow(pass, index, slowest) {
  const change = isInput(index) ? 0 : pass.ops - passes[index - 1].ops;
  const isTimed = times && !isInput(index);
  const marks = [
    pass.error && pill("failed", "bad"),
    pass.check && pill(pass.check.verdict, CHECK_TONES[pass.check.verdict]),
    pass.remarks.length && pill(counted(remarkCount(pass), "remark"), "plain"),
  ];
  return html(
    isInput(index) || hasChanged(index) || pass.error ? "a.row" : "a.row.idle",
    { href: `#pass-${index}` },
    html("span.index", {}, `${index}`),
    html("span.label", {}, html("span.name", {}, pass.name), marks),
    change && html(`span.aside.${change < 0 ? "minus" : "plus"}`, {}, signed(change)),
    isTimed && bar(times.passes[index] / slowest),
    isTimed && html("span.figure", {}, duration(times.passes[index])),
  );
}

function passList() {
  const slowest = times && largest(times.passes);
  const rows = passes.map((pass, index) => passRow(pass, index, slowest));
  const onchange = () =>
    rows.forEach((row, index) => {
      const isWanted =
        (changed.checked && !row.matches(".idle")) ||
        (remarked.checked && passes[index].remarks.length);
      row.hidden = (changed.checked || remarked.checked) && !isWanted && !passes[index].error;
    });
  const [changed, remarked] = [0, 1].map(() => html("input", { type: "checkbox", onchange }));
  const controls = [
    html("span.aside", {}, "Only with"),
    html("label", {}, changed, "changes"),
    html("label", {}, remarked, "remarks"),
  ];
  return sidebar([controls], rows);
}

function checkLine(index) {
  const { check } = passes[index];
  if (check) {
    const verdict = pill(check.verdict, CHECK_TONES[check.verdict]);
    return html("p.check", {}, "Numeric check: ", verdict, ` ${check.text}`);
  }
  const isLeftOut = hasChanged(index) && passes.some((pass) => pass.check);
  return isLeftOut && html("p.check", {}, "Numeric check: --verify-numerics does not cover it.");
}

function remarkPane(pass) {
  const items = pass.remarks.map(({ severity, message, places }) =>
    html(
      "li",
      {},
      severity !== "remark" && pill(severity, severity === "note" ? "plain" : "slow"),
      html("span.message", {}, message),
      html("span.places", {}, places.join(", ")),
    ),
  );
  const heading = html("h3", {}, counted(remarkCount(pass), "remark"));
  return html("section.pane.remarks", {}, heading, html("ul", {}, items));
}

function passDetail(index) {
  const [pass, previous] = [passes[index], passes[index - 1]];
  const link = ({ file }) => fileLink(`passes/${file}`, file);
  const chips = (isInput(index) ? [] : pass.change).map(([name, change]) =>
    html("span.chip", {}, name, html(`b.${change < 0 ? "minus" : "plus"}`, {}, signed(change))),
  );
  const facts = [
    times && !isInput(index) && duration(times.passes[index]),
    hasChanged(index) ? `${previous.ops} → ${counted(pass.ops, "op")}` : counted(pass.ops, "op"),
    !isInput(index) && !hasChanged(index) && (pass.file ? "changed nothing" : "did not finish"),
  ];
  const title = pass.file ? link(pass) : html("span", {}, "Before it: ", link(previous));
  return [
    html("h2", {}, pass.name, html("span.aside", {}, facts.filter(Boolean).join(" · "))),
    pass.error && html("p.error", {}, pass.error),
    checkLine(index),
    chips.length && html("div.chips", {}, chips),
    pass.remarks.length && remarkPane(pass),
    hasChanged(index)
      ? diffPane([link(previous), link(pass)], linesOf(previous.text), linesOf(pass.text))
      : codePane(title, linesOf(pass.text)),
  ];
}
