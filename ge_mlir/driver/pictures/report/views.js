// The header, and the addresses that lead to the views: #overview, #pass-N, #group-N and #file/….

const VIEWS = {
  overview: { label: "Overview", make: overview },
  pass: { label: "Passes", items: passes, make: passList, detail: passDetail },
  group: { label: "Fusion groups", items: groups, make: groupList, detail: groupDetail },
};

function verdict() {
  if (report.error) return pill("failed", "bad");
  if (failed.length) return pill(`${counted(failed.length, "group")} failed`, "bad");
  if (!compilation) return pill(counted(ranPasses.length, "pass", "passes"), "good");
  if (passes.at(-1).name !== "fuse-groups") return pill("dynamic shapes", "slow");
  if (byNumpy.length) return pill(`${counted(byNumpy.length, "group")} by NumPy`, "slow");
  const stage = compilation.stoppedAfter;
  return pill(stage ? `stopped after ${stage}` : "compiled", "good");
}

function notFound(address) {
  const ranges = Object.entries(VIEWS)
    .filter(([, view]) => view.items?.length)
    .map(([name, view]) => `, #${name}-0 to #${name}-${view.items.length - 1}`);
  return html(
    "article.missing",
    {},
    html("p.error", {}, `This report has nothing at the address ${address}.`),
    html("p", {}, "It has ", html("a", { href: "#overview" }, "#overview"), ranges, "."),
  );
}

function show() {
  const [main, address] = [document.querySelector("main"), location.hash || "#overview"];
  const [, name, number] = /^#(pass|group)-(\d+)$/.exec(address) ?? [];
  let view = address === "#overview" ? VIEWS.overview : null;
  if (VIEWS[name]?.items[+number]) view = VIEWS[name];
  for (const other of Object.values(VIEWS)) {
    other.tab.classList.toggle("active", other === view);
    if (other.element) other.element.hidden = other !== view;
  }
  main.querySelector(":scope > article")?.remove();
  if (!view) {
    const file = fileAt(address);
    main.append(file ? fileView(file) : notFound(address));
    return;
  }
  view.element ??= main.appendChild(view.make());
  if (!view.detail) return;
  view.tab.href = address;
  view.element.querySelector(".row.active")?.classList.remove("active");
  const row = view.element.querySelector(`.row[href="#${name}-${+number}"]`);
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
  const first = {
    overview: "",
    pass: `-${failedPass ?? ranPasses.find(hasChanged) ?? 0}`,
    group: `-${Math.max(groups.indexOf(failed[0]), 0)}`,
  };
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
  addEventListener("copy", copyOneSide);
  show();
}

start();
