"""The `index.html` of a dump folder: as a file, and as Chromium and Firefox show it."""

import random
import shutil
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from xdsl.passes import ModulePass

import ge_mlir
from ge_mlir.cli import compile, opt, run
from ge_mlir.dialects import ge
from ge_mlir.driver.pictures.report import page as report_page

from helpers import browser
from helpers.native import Net

CNN = Path(__file__).parents[1] / "lit/driver/Inputs/cnn.mlir"
HOSTILE = "</script><img src=x onerror=alert(1)><!-- $data &amp; \"'\\ 卷积"


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def chromium(downloads):
    if not browser.IS_INSTALLED:
        pytest.skip("needs chromium and chromedriver")
    with browser.chromium(downloads=downloads) as driver:
        yield driver


@pytest.fixture(scope="module")
def firefox(downloads):
    if not browser.HAS_FIREFOX:
        pytest.skip("needs firefox and geckodriver")
    with browser.firefox(downloads=downloads) as driver:
        yield driver


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, folder, address="#overview"):
        # A new query loads the page anew. Firefox does not wait for a URL that has a fragment.
        query = f"?{time.monotonic_ns()}"
        self.driver.get((folder / "index.html").as_uri() + query + address)
        state = "return [location.search, document.readyState]"
        wait_until(lambda: self.run(state) == [query, "complete"])
        self.run("window.faults = []; onerror = (message) => void faults.push(message)")

    def show(self, address):
        browser.show(self.driver, address)

    def texts(self, selector):
        """Of the elements that are not hidden."""
        script = "return [...document.querySelectorAll(arguments[0])]"
        script += ".filter(x => !x.closest('[hidden]')).map(x => x.textContent)"
        return self.run(script, selector)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def settle(self):
        self.show(self.run("return location.hash"))

    def follow(self, selector):
        self.find(selector).click()
        self.settle()

    def search(self, box, text):
        self.run("arguments[0].value = ''", field := self.find(f"{box} input[type=search]"))
        field.send_keys(text)

    def press(self, modifier, key):
        ActionChains(self.driver, 0).key_down(modifier).send_keys(key).key_up(modifier).perform()


@pytest.fixture(params=["chromium", "firefox"])
def page(request):
    driver = request.getfixturevalue(request.param)
    yield Page(driver)
    assert not driver.execute_script("return window.faults")
    if request.param == "chromium":  # its log also has any fetch that the page's policy refuses
        assert driver.get_log("browser") == []


in_one_browser = pytest.mark.parametrize("page", ["chromium"], indirect=True)


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    """The page alone, away from the files that it was written with."""
    dump, alone = tmp_path_factory.mktemp("dump"), tmp_path_factory.mktemp("alone")
    assert (
        run.main([str(CNN), "--dump-dir", str(dump), "-j1", "--profile", "--verify-numerics"]) == 0
    )
    shutil.copy(dump / "index.html", alone)
    return dump, alone


def test_overview_leads_to_a_group(page, cnn):
    page.open(cnn[1])
    assert page.texts("header h1, header .pill") == ["cnn.mlir", "cpu", "compiled"]
    assert page.texts(".card strong")[3:5] == ["5", "4"]
    assert page.texts("a.box .title")[1:3] == ["Conv2D + Relu"] * 2
    box = page.find('a.box[href="#group-2"] rect')
    ActionChains(page.driver, 0).click(box).perform()
    page.settle()
    assert page.texts("article h2 > *") == ["Conv2D + Relu", "success"]
    assert page.texts("article .box .title") == ["operand 0", "Conv2D", "Relu", "result 0"]
    assert page.texts("article .box .note") == ["right", "filter: 8x8x3x3xf32"]
    assert page.run("return performance.getEntriesByType('resource')") == []


def test_every_pass_has_its_time_and_its_change(page, cnn):
    files = sorted(cnn[0].glob("passes/*.mlir"))
    page.open(cnn[1], "#pass-0")
    assert page.texts(".row .name") == [file.stem[3:] for file in files]
    times = page.texts(".row .figure")
    assert len(times) == len(files) - 1 and all(float(each.split()[0]) > 0 for each in times)
    page.find(".control input").click()
    pairs = pairwise(files)
    changed = [new.stem for old, new in pairs if old.read_text() != new.read_text()]
    assert page.texts(".row .name")[1:] == [stem[3:] for stem in changed]
    page.find("body").send_keys("j")
    page.settle()
    assert page.texts(".row.active .index") == [str(int(changed[0][:2]))]

    (hoisting,) = [stem for stem in changed if "before-concat" in stem]
    page.show(f"#pass-{int(hoisting[:2])}")
    assert page.texts("article .chip") == ["Relu+1"]
    assert "".join(page.texts(".line.removed")).count("ge.Relu(%cat)") == 1
    assert "".join(page.texts(".line.added")).count("ge.Relu(") == 2
    while page.texts(".fold"):
        page.find(".fold").click()
    for side, file in enumerate(files[int(hoisting[:2]) - 1 :][:2], 1):
        assert page.texts(f".line:nth-child({side}):not(.absent)") == file.read_text().splitlines()


def test_stages_stand_side_by_side_and_are_the_dumped_files(page, cnn):
    page.open(cnn[1], "#group-1")
    names = ["lowered_function.mlir", "source_code.ll", "assembly.s"]
    assert page.texts(".stage h3 a") == ["group.mlir", *names, "instruction.mlir"]
    for name in names:
        lines = (cnn[0] / "fusion_group_1" / name).read_text().splitlines()
        blocks = page.texts(f'[data-name="{name}"] .block')
        assert "".join(blocks).replace("\n", "") == "".join(lines)
    page.find(f'[name="{names[0]}"]').click()
    second = page.find(f'[name="{names[2]}"]')
    ActionChains(page.driver, 0).key_down(Keys.SHIFT).click(second).key_up(Keys.SHIFT).perform()
    left, right = (page.find(f'[data-name="{name}"]').rect for name in names[::2])
    assert left["y"] == right["y"] and left["x"] < right["x"]
    page.run("document.querySelector('.stage .block:last-child').scrollIntoView()")
    for _ in range(3):
        page.settle()
    assert page.texts(f'[data-name="{names[0]}"] .line')[-1] == "}"
    page.show("#group-2")
    assert page.texts(".stage h3 a") == names[::2]


@pytest.mark.parametrize("width", [800, 1280])
def test_stages_and_names_are_readable(page, cnn, width):
    columns = """const ruler = document.createElement("canvas").getContext("2d");
        return [...document.querySelectorAll(".stage .line:first-child")].map(line => {
            const style = getComputedStyle(line);
            ruler.font = `${style.fontSize} ${style.fontFamily}`;
            const width = line.clientWidth - parseFloat(style.paddingLeft);
            return width / ruler.measureText("0").width })"""
    cut = """return [...document.querySelectorAll("html, .rows, .row .name, .rank .clip")]
        .filter(x => x.scrollWidth > x.clientWidth).map(x => x.textContent)"""
    browser.resize(page.driver, width, 800)
    try:
        page.open(cnn[1], "#group-1")
        assert page.run("return innerWidth") == width and min(page.run(columns)) >= 55
        page.find('[name="assembly.s"]').click()
        assert page.texts(".stages h3 a") == ["assembly.s"] and min(page.run(columns)) >= 95
        for address in ("#pass-1", "#overview"):
            page.show(address)
            assert page.run(cut) == []
    finally:
        browser.resize(page.driver, 1600, 900)


def test_groups_have_their_nodes_and_sort_by_measured_time(page, cnn):
    page.open(cnn[1], "#group-2")
    assert page.texts(".nodes .chip") == ["right"] and page.texts(".row .node") == ["left", "right"]
    assert "% of all groups" in page.texts(".measured")[0]
    measured = page.run("return JSON.parse(document.getElementById('times').textContent).groups")
    assert len(measured) == 5 and all(group["seconds"] > 0 for group in measured.values())
    for direction in (-1, 1):
        page.find("[name=Time]").click()
        order = page.texts(".row .index")
        assert order == sorted(sorted(measured), key=lambda n: direction * measured[n]["seconds"])
    page.show("#group-4")
    assert page.texts(".row.active .index") == ["4"]
    page.show("#overview")
    slowest = max(sorted(measured), key=lambda n: measured[n]["seconds"])
    assert page.find("a.rank").get_attribute("href").endswith(f"#group-{slowest}")


def test_measured_times_stay_on_the_line_of_times(cnn, tmp_path):
    assert run.main([str(CNN), "--dump-dir", str(tmp_path), "-j1", "--verify-numerics"]) == 0
    pages = [(folder / "index.html").read_text().splitlines() for folder in (cnn[0], tmp_path)]
    ((profiled, plain),) = [(x, y) for x, y in zip(*pages, strict=True) if x != y]
    assert 'id="times"' in plain and '"groups"' in profiled and '"groups"' not in plain


def test_groups_that_were_compiled_while_running_give_no_times(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("m.mlir").write_text("""!t = tensor<*xf32>
        func.func @f(%x: !t) -> !t { %y = ge.Relu(%x) : (!t) -> !t  return %y : !t }""")
    np.save("x.npy", np.ones(3, np.float32))
    assert run.main(["m.mlir", "--input", "x.npy", "--profile", "--dump-dir", "dump", "-j1"]) == 0
    assert "warning: the report gets no times" in capsys.readouterr().err
    assert "groups" not in report_page.read(Path("dump/index.html")).times


def test_the_filter_finds_what_a_group_shows(page, cnn):
    page.open(cnn[1], "#group-0")
    # A node, a weight's shape, an operand's shape, and a view, which no title has.
    cases = {"CONV right": "2", "8x8x3x3": "12", "1x6x6x16": "3", "reshape": "4", "nothing": ""}
    for text, found in cases.items():
        page.search("nav", text)
        assert page.texts(".row .index") == list(found), text
    assert page.texts(".count") == ["0 of 5"]


def test_a_failed_node_is_found(page, tmp_path):
    net = Net()
    model = net.model(net.op("vendor.Odd", net.op("Relu", net.input([2, 3]))))
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    result = ge_mlir.compile(ge_mlir.load(model), dump_dir=tmp_path, jobs=1)
    node = result.groups[1].error.location.node  # it has no name but the one that errors give it
    page.open(tmp_path)
    page.follow("a.error")
    assert page.texts(".chip.failed") == page.texts("article .box.bad .note") == [node]
    page.search("nav", node)
    assert page.texts(".row .index") == ["1"]


def test_a_pass_has_its_remarks_and_its_check(page, tmp_path, capsys):
    flags = ["--dump-dir", str(tmp_path), "-o", "/dev/null", "--verify-numerics"]
    assert opt.main([str(CNN), "--hoist-before-concat=where=free", "--assign-layouts", *flags]) == 0
    assert "remark" not in capsys.readouterr().err
    page.open(tmp_path, "#pass-1")
    assert page.texts(".row .pill") == ["1 remark", "agrees"]
    assert page.texts(".remarks li > *") == [
        "'ge.Relu' is not moved before the concat: that would save no node",
        "line 11",
    ]
    page.find(".control label:last-child input").click()
    assert page.texts(".row .name") == ["hoist-before-concat"]
    page.show("#pass-2")
    assert "agrees 1 output kept, largest error" in page.texts(".check")[0]


def test_a_dump_changes_nothing_in_the_printed_remarks_and_statistics(tmp_path, capsys):
    flags = [str(CNN), "--optimize", "--move-relu-before-concat", "--remarks"]
    flags += ["--mlir-pass-statistics", "-o", "/dev/null"]
    assert opt.main(flags) == 0
    printed = capsys.readouterr().err
    assert opt.main([*flags, "--dump-dir", str(tmp_path)]) == 0
    assert capsys.readouterr().err == printed and "remark" in printed and "(S)" in printed


@pytest.fixture(scope="module")
def long_diff(tmp_path_factory):
    """A dump whose one pass changes two lines that are far apart, and its two texts."""
    folder = tmp_path_factory.mktemp("diff")
    net = Net()
    x = net.input([2])
    for number in range(100):
        x = net.op("Identity" if number in (3, 90) else "Sin", x)
    model = net.model(x)
    for number, node in enumerate(model.graph.node):
        node.name = f"node-{number}-"
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    flags = ["--remove-no-ops", "--dump-dir", str(folder), "-o", "/dev/null", "--quiet"]
    assert opt.main([str(folder / "m.onnx"), *flags]) == 0
    return folder, [file.read_text() for file in sorted(folder.glob("passes/*.mlir"))]


@pytest.mark.parametrize("side", [0, 1])
def test_copying_takes_one_side_of_a_diff(page, long_diff, side):
    page.open(long_diff[0], "#pass-1")
    script = """return [...document.querySelectorAll(`.line.${arguments[0]}`)]
        .filter(x => /node-(2|92)-/.test(x.textContent))"""
    first, last = page.run(script, ["old", "new"][side])
    drag = ActionChains(page.driver, 0)
    drag.move_to_element(first).click_and_hold().move_to_element(last).release().perform()
    page.press(Keys.CONTROL, "c")
    page.run("document.body.appendChild(document.createElement('textarea')).focus()")
    page.press(Keys.CONTROL, "v")
    copied = page.find("textarea").get_property("value")
    assert copied in long_diff[1][side] and copied.count("\n") == [90, 88][side]


def test_folded_lines_are_searched(page, long_diff):
    is_in_view = """const [box, pane] = [".found", ".diff"].map(x =>
        document.querySelector(x).getBoundingClientRect());
        return box.height > 0 && box.top >= pane.top && box.bottom <= pane.bottom"""
    page.open(long_diff[0], "#pass-1")
    assert "node-80-" not in "".join(page.texts(".line"))
    page.search("article", "NODE-8")
    assert page.texts(".count") == ["1 of 11"]
    page.find("article input").send_keys(Keys.ENTER)
    for _ in range(2):
        page.settle()
    assert "node-80-" in page.texts(".found")[0] and page.run(is_in_view)
    # A link to a text goes through the browser's own search.
    page.open(long_diff[0], "#pass-1:~:text=node%2D50%2D")
    wait_until(lambda: "node-50-" in "".join(page.texts(".line")))


def test_links_to_files_work_in_a_page_that_is_alone(page, cnn, downloads):
    page.open(cnn[1], "#pass-0")
    page.follow("article h3 a")
    assert page.texts(".file .line") == (cnn[0] / "passes/00_input.mlir").read_text().splitlines()
    page.show("#group-1")
    links = page.run("return [...document.links].map(x => x.getAttribute('href'))")
    assert all(link.startswith("#") for link in links)
    page.follow('[data-name="group.mlir"] h3 a')
    saved, text = downloads / "group.mlir", (cnn[0] / "fusion_group_1/group.mlir").read_text()
    saved.unlink(missing_ok=True)
    page.find(".save").click()
    wait_until(lambda: saved.exists() and saved.read_text() == text)
    page.follow(".file a.chip")
    assert page.texts(".row.active .index") == ["1"]


def test_an_unknown_address_says_so(page, cnn):
    page.open(cnn[1], "")
    assert page.texts(".tab.active") == ["Overview"]
    for address in ("#group-5", "#pass-x", "#file/passes/none.mlir", "#%"):
        page.show(address)
        assert page.texts(".error") == [f"This report has nothing at the address {address}."]
        assert not page.texts(".card, .tab.active")
    assert "#group-0 to #group-4" in page.texts(".missing")[0]
    page.follow(".missing a")
    assert page.texts(".card") and not page.texts(".error")


def test_an_error_takes_the_place_of_an_earlier_report(page, cnn, tmp_path, capsys):
    shutil.copy(cnn[0] / "index.html", tmp_path)
    (model := tmp_path / "<b>.onnx").write_bytes(b"\xff" * 9)
    assert compile.main([str(model), "--dump-dir", str(tmp_path)]) == 1
    page.open(tmp_path)
    assert page.texts("header h1, header .pill, .tab") == ["<b>.onnx", "failed", "Overview"]
    assert page.texts(".error") == capsys.readouterr().err.splitlines()


@pytest.mark.parametrize(
    ("command", "words", "has_passes"),
    [
        (run, "absent.onnx", False),
        (opt, "absent.onnx", False),
        (opt, "absent.mlir", False),
        (opt, "invalid.mlir", False),
        (compile, "--model-dirs-file list.txt", False),
        (compile, "m.mlir --entry absent", False),
        (compile, "m.mlir --target absent", False),
        (compile, "m.mlir --state a=b", True),
        (compile, "m.mlir -o absent/m.gem", True),
        (opt, "m.mlir -o absent/m.mlir", True),
        (run, "m.mlir --input absent.npy", True),
    ],
)
def test_every_failure_is_in_the_report(
    cnn, tmp_path, monkeypatch, capsys, command, words, has_passes
):
    monkeypatch.chdir(tmp_path)
    text = "func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }"
    Path("m.mlir").write_text(text)
    Path("invalid.mlir").write_text(text.replace("-> tensor<2", "-> tensor<3"))
    Path("list.txt").write_text("absent.onnx")
    (folder := Path("dump", "absent" if "list" in words else "")).mkdir(parents=True)
    shutil.copy(cnn[0] / "index.html", folder)
    assert command.main([*words.split(), "--dump-dir", "dump"]) == 1
    data = report_page.read(folder / "index.html").data
    assert data["error"] in capsys.readouterr().err
    assert data["model"] not in ("", CNN.name) and bool(data["passes"]) == has_passes


def test_statuses_and_names(page, tmp_path):
    net = Net()
    hard = net.by_numpy(net.op("Relu", net.input([2, 3])))
    model = net.model(net.op("Neg", hard), net.op(HOSTILE, hard))
    model.opset_import.add(domain="vendor", version=1)
    model.graph.node[-1].domain = "vendor"
    model.graph.output[1].type.CopyFrom(model.graph.input[0].type)
    model.graph.input[0].name = model.graph.node[0].input[0] = HOSTILE
    for node in model.graph.node:
        node.name = HOSTILE
    (tmp_path / "<b>.onnx").write_bytes(model.SerializeToString())
    assert not ge_mlir.compile(ge_mlir.load(tmp_path / "<b>.onnx"), dump_dir=tmp_path).ok
    page.open(tmp_path)
    assert page.texts("header h1, header .bad") == ["<b>.onnx", "1 group failed"]
    assert page.texts(".box.port title")[0] == f"{HOSTILE}\n2x3xf32"
    statuses = []
    for number in range(4):
        page.show(f"#group-{number}")
        statuses += page.texts("h2 .pill")
        assert HOSTILE in page.texts("article .box:not(.port) title")[0]
    assert statuses == ["success", "by NumPy", "success", "lowering failed"]
    assert f"'vendor.{HOSTILE}' is not modelled" in page.texts("p.error")[0]
    page.show("#pass-0")
    assert page.run("return [document.images.length, document.scripts.length]") == [0, 3]


def test_ge_opt_reports_its_passes_and_groups(page, tmp_path):
    flags = [str(CNN), "--dump-dir", str(tmp_path), "-o", "/dev/null", "--quiet"]
    assert opt.main([*flags, "--cse"]) == 0
    page.open(tmp_path)
    assert page.texts(".tab") == ["Overview", "Passes"]
    assert page.texts(".box:not(.port) .title")[:3] == ["Conv2D", "Conv2D", "ConcatD"]
    assert opt.main([*flags, "--prepare-for-kernels", "--fuse-groups"]) == 0
    page.open(tmp_path, "#group-0")
    assert page.texts("h2 .pill") == ["fused"] and "ge.fusion_group" in page.texts(".stage")[0]


@dataclass(frozen=True)
class Broken(ModulePass):
    name = "broken"

    def apply(self, ctx, op):
        raise ValueError("no luck")


@dataclass(frozen=True)
class DropRelu(ModulePass):
    name = "drop-relu"

    def apply(self, ctx, op):
        relu = next(each for each in op.walk() if isinstance(each, ge.Relu))
        relu.y.replace_all_uses_with(relu.x)


def test_a_pass_that_changes_the_results_is_blamed(page, tmp_path):
    with pytest.raises(ge_mlir.GeError):
        ge_mlir.compile(
            ge_mlir.load(CNN), dump_dir=tmp_path, passes=[DropRelu()], verify_numerics=True
        )
    page.open(tmp_path)
    page.follow("a.error")
    assert page.texts(".row.active .label > *") == ["drop-relu", "failed", "differs"]
    assert "'drop-relu' changed the result" in page.texts("article .error")[0]
    assert "GlobalAveragePool(%cat)" in page.texts(".line.added")[0]


class LossyDropRelu(DropRelu):
    is_lossy = True


class Interrupted(Broken):
    def apply(self, ctx, op):
        raise KeyboardInterrupt


def test_a_lossy_pass_and_an_interrupt_are_recorded(tmp_path):
    passes = [LossyDropRelu(), Interrupted()]
    with pytest.raises(KeyboardInterrupt):
        ge_mlir.compile(ge_mlir.load(CNN), dump_dir=tmp_path, passes=passes, verify_numerics=True)
    data = report_page.read(tmp_path / "index.html").data
    assert data["passes"][1]["check"]["verdict"] == "unchecked"
    assert data["error"] == data["passes"][2]["error"] == "error: interrupted"


def test_a_failed_pass_and_a_dynamic_shape_are_told(page, tmp_path):
    with pytest.raises(ge_mlir.GeError):
        ge_mlir.compile(ge_mlir.load(CNN), dump_dir=tmp_path, passes=[Broken()])
    page.open(tmp_path)
    page.follow("a.error")
    assert page.texts(".row .label > *") == ["input", "broken", "failed"]
    assert page.texts("article .error")[0].endswith("the pass 'broken' failed: no luck")
    text = "func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> { return %x : tensor<?xf32> }"
    with pytest.warns(UserWarning, match="dynamic shape"):
        ge_mlir.compile(ge_mlir.parse(text), dump_dir=tmp_path, target="ptx")
    page.driver.refresh()
    assert page.texts("header .slow") == ["dynamic shapes"]


@in_one_browser
def test_a_tangled_graph_is_drawn_when_asked(page, tmp_path):
    net = Net()
    chain = [net.input([1])]
    for _ in range(210):
        chain.append(net.op("Neg", chain[-1]))
    model = net.model(net.op("Concat", *chain, axis=0))
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert opt.main([str(tmp_path / "m.onnx"), "--dump-dir", str(tmp_path), "-o", "/dev/null"]) == 0
    page.open(tmp_path)
    assert (page.texts(".ask"), page.texts(".box")) == (["Draw 213 boxes"], [])
    page.run("document.querySelector('.ask').click()")
    assert len(page.texts(".box")) == 213


@in_one_browser
def test_a_change_in_a_long_constant_shows(page, tmp_path):
    def model(last):
        values = ", ".join(map(str, [*range(1000, 1059), last]))
        return f"""func.func @f() -> tensor<60xi32> {{
          %c = ge.Const dense<[{values}]> : tensor<60xi32>
          return %c : tensor<60xi32> }}"""

    (tmp_path / "m.mlir").write_text(f"{model(1)}\n// -----\n{model(2)}")
    flags = ["--split-input-file", "--dump-dir", str(tmp_path), "-o", "/dev/null"]
    assert opt.main([str(tmp_path / "m.mlir"), *flags]) == 0
    page.open(tmp_path)
    old, new = page.run("return [0, 1].map(linesOf)")
    assert "more characters" in old[2] and old[2] != new[2] and len(old[2]) < 200


@in_one_browser
def test_the_diff_sees_past_renumbering_but_not_past_rewiring(page, cnn):
    page.open(cnn[1])
    old = ["%0 = A()", "%1 = B()", "%2 = C(%0)", "%3 = D(%1)", 'E(%3) {n = "%7"}']
    new = ["%0 = N()", "%1 = A()", "%2 = B()", "%3 = C(%1)", "%4 = D(%1)", 'E(%4) {n = "%8"}']
    rows = page.run("return diffRows(...arguments)", old, new)
    assert [row["new"] for row in rows if row["same"]] == [1, 2, 3]


@in_one_browser
def test_a_diff_holds_every_line_once_and_in_order(page, cnn):
    page.open(cnn[1])
    rng = random.Random(0)
    cases = [[rng.choices("abcdef", k=rng.randrange(30)) for _ in "ab"] for _ in range(200)]
    diffs = page.run("return arguments[0].map(x => diffRows(...x))", cases)
    for (old, new), rows in zip(cases, diffs, strict=True):
        for side, lines in (("old", old), ("new", new)):
            assert [r[side] for r in rows if r[side] is not None] == [*range(len(lines))]
        assert all(old[row["old"]] == new[row["new"]] for row in rows if row["same"])
        assert any(row["same"] for row in rows) == bool({*old} & {*new})


@in_one_browser
@pytest.mark.parametrize("seed", range(5))
def test_boxes_keep_apart_and_arrows_point_down(page, cnn, seed):
    page.open(cnn[1])
    rng = random.Random(seed)
    boxes = [{"width": rng.randint(40, 200), "height": rng.randint(25, 80)} for _ in range(80)]
    arrows = {(rng.randrange(n), n, "") for n in range(1, 80) for _ in range(rng.randrange(3))}
    script = """const [boxes, arrows] = arguments, laid = layOut(boxes, arrows);
        return [boxes.map(b => [b.x - b.width / 2, b.y, b.x + b.width / 2, b.y + b.height]),
                laid.strokes.filter(s => s.isLast).length, [laid.width, laid.height]]"""
    corners, heads, size = page.run(script, boxes, sorted(arrows))
    low, high = np.split(np.array(corners, float), 2, axis=1)
    overlaps = ((low[:, None] < high) & (low < high[:, None])).all(axis=2)
    assert overlaps.sum() == len(boxes) and heads == len(arrows)
    assert all(high[source, 1] < low[target, 1] for source, target, _ in arrows)
    assert low.min() > -1e-6 and (high <= np.add(size, 1e-6)).all()


@in_one_browser
def test_without_times_two_dumps_are_equal_byte_for_byte(page, tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    for name in "ab":
        ge_mlir.compile(ge_mlir.load(CNN), dump_dir=tmp_path / name, stage="fusion")
    assert (tmp_path / "a/index.html").read_bytes() == (tmp_path / "b/index.html").read_bytes()
    page.open(tmp_path / "a")
    assert "Times are left out" in page.texts("p.aside")[0]
    page.show("#pass-1")
    assert page.texts(".row .name") and not page.texts(".figure")


def test_an_index_of_the_users_own_is_kept(tmp_path, capsys):
    (tmp_path / "index.html").write_text("my site")
    assert opt.main([str(CNN), "--dump-dir", str(tmp_path), "-o", "/dev/null"]) == 0
    assert "index.html: warning: no report is written" in capsys.readouterr().err
    assert opt.main(["absent.onnx", "--dump-dir", str(tmp_path)]) == 1
    assert (tmp_path / "index.html").read_text() == "my site"
