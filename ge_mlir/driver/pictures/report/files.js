// The dump's files, shown from the page's own data, so that no link leaves the page.

const SHORTENED = /… \d+ more characters, crc /;

const fileAddress = (path) => `#file/${encodeURI(path)}`;
const fileLink = (path, text) => html("a", { href: fileAddress(path) }, text);

/** The file at this address, with the view that it belongs to; undefined if there is none. */
function fileAt(address) {
  const ofPasses = passes.map(({ name, file, text }, index) => {
    const owner = { href: `#pass-${index}`, name };
    return file ? [{ path: `passes/${file}`, text, owner }] : [];
  });
  const ofGroups = groups.map(({ name, files }, index) => {
    const owner = { href: `#group-${index}`, name };
    return Object.entries(files).map(([file, text]) => ({ path: `${name}/${file}`, text, owner }));
  });
  return [...ofPasses, ...ofGroups].flat().find(({ path }) => fileAddress(path) === address);
}

function save(name, lines) {
  const href = URL.createObjectURL(new Blob([`${lines.join("\n")}\n`]));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function fileView({ path, text, owner }) {
  const [name, lines] = [path.split("/").at(-1), linesOf(text)];
  const note = "Long literals are shortened here. The file in the dump's folder has them in full.";
  const tools = [
    html("a.chip", { href: owner.href }, `← ${owner.name}`),
    html("button.chip.save", { onclick: () => save(name, lines) }, "Save"),
    lines.some((line) => SHORTENED.test(line)) && html("span.aside", {}, note),
  ];
  return html("article.file", {}, html("div.chips", {}, tools), codePane(path, lines));
}
