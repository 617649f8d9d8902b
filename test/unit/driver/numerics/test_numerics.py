"""--verify-numerics catches wrong passes, and says what it could not check."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

import ge_mlir
from ge_mlir import GeError
from ge_mlir.analysis import tracing
from ge_mlir.cli.opt import main
from ge_mlir.dialects import ge
from ge_mlir.driver.pipeline import registry


@dataclass(frozen=True)
class Edit(ModulePass):
    """A plug-in pass that knows nothing of our helpers."""

    name = "edit"
    change: Callable = print

    def apply(self, ctx, op):
        self.change(op)


def swap(kind, make):
    def change(module):
        old = next(op for op in module.walk() if isinstance(op, kind))
        new = make(old)
        (new[-1] if isinstance(new, list) else new).attributes.update(old.attributes)
        Rewriter.replace_op(old, new)

    return Edit(change)


def graph(body, arguments="%x: !t", type="tensor<4x8xf32>", result="!t"):
    head = f"!t = {type}\nfunc.func @main({arguments}) -> {result}"
    return f"{head} {{\n{body}\nfunc.return %y : {result}\n}}"


CHAIN = graph(
    """%a = ge.Relu(%x) {ge.name = "first"} : (!t) -> !t
    %b = ge.Tanh(%a) : (!t) -> !t
    %y = ge.Sigmoid(%b) : (!t) -> !t"""
)
DROP_RELU = swap(ge.Relu, lambda op: ge.Identity(op.x))
SAME_RELU = swap(ge.Relu, lambda op: ge.Relu(op.x))


def check(text, *passes, **options):
    module = ge_mlir.parse(text, "m.mlir")
    return ge_mlir.run_passes(module, passes, verify_numerics=True, **options)


def test_a_mismatch_names_the_pass_the_first_value_and_the_gap():
    with pytest.raises(GeError) as caught:
        check(CHAIN, "cse", DROP_RELU)
    message = str(caught.value)
    assert "the pass 'edit' changed the result: output 'output0'" in message
    assert "node 'first'" in message
    assert "first value that differs is %a of 'ge.Identity'" in message
    assert "off by" in message


def test_large_values_are_sampled_and_still_blamed(monkeypatch):
    monkeypatch.setattr(tracing, "_RECORD_BYTES", 0)
    with pytest.raises(GeError, match="first value that differs is %a"):
        check(CHAIN.replace("4x8", "64x64"), DROP_RELU)


def test_a_right_pass_is_counted_only_when_it_changes_something():
    report = check(CHAIN, Edit(lambda module: None), SAME_RELU, "dce")
    assert (report.passes, report.checked, report.unchecked) == (["edit"], ["output 'output0'"], {})


def test_a_pass_may_change_an_inner_value_if_the_outputs_stay():
    def exchange(module):
        first, second = (op for op in module.walk() if isinstance(op, ge.Muls))
        first.value, second.value = second.value, first.value

    body = """%a = ge.Muls(%x) {value = 2.0 : f32} : (!t) -> !t
    %y = ge.Muls(%a) {value = 4.0 : f32} : (!t) -> !t"""
    assert check(graph(body), Edit(exchange)).passes == ["edit"]


def test_the_check_goes_on_past_an_opaque_op():
    text = graph(
        """%a = ge.Tanh(%x) : (!t) -> !t
        %b = ge.Opaque(%a) {type = "Mystery"} : (!t) -> !t
        %y = ge.Relu(%b) : (!t) -> !t"""
    )
    report = check(text, SAME_RELU)
    assert report.checked and "results made up for 1 op with no reference" in str(report)
    with pytest.raises(GeError, match="changed the result: output 'output0'"):
        check(text, DROP_RELU)
    with pytest.raises(GeError, match=r"%a of .*, an operand of the unevaluated 'Mystery': at"):
        check(text, swap(ge.Tanh, lambda op: ge.Identity(op.x)))


def test_an_output_that_a_pass_hides_behind_an_opaque_op_is_unchecked():
    hide = swap(ge.Relu, lambda op: ge.Opaque.typed([op.y.type], [op.x], type="Vendor"))
    with pytest.warns(UserWarning, match="'Vendor' has no NumPy reference"):
        assert not check(CHAIN, hide).checked


def test_integers_serve_as_indices_and_a_new_fault_is_a_mismatch():
    text = graph(
        """%table = ge.Const dense<[1.0, 2.0]> : tensor<2xf32>
        %i = ge.Identity(%x) : (!t) -> !t
        %y = ge.Gather(%table, %i) : (tensor<2xf32>, !t) -> tensor<8xf32>""",
        type="tensor<8xi64>",
        result="tensor<8xf32>",
    )
    assert check(text, "remove-no-ops").checked
    with pytest.raises(GeError, match="output 'output0' fails"):
        check(text, swap(ge.Identity, lambda op: ge.Adds(op.x, value=5)))


def test_negative_integers_are_tried_too():
    with pytest.raises(GeError, match="changed the result"):
        check(graph("%y = ge.Relu(%x) : (!t) -> !t", type="tensor<8xi32>"), DROP_RELU)


def test_dynamic_sizes_are_unequal_where_the_graph_allows():
    flip = swap(ge.Relu, lambda op: ge.TransposeD(op.x, perm=[1, 0]))
    with pytest.raises(GeError, match="expected tensor<2x3xf32>, found tensor<3x2xf32>"):
        check(CHAIN.replace("4x8", "?x?"), flip)
    text = graph("%y = ge.Add(%x, %z) : (!t, !t) -> !t", "%x: !t, %z: !t", "tensor<?x?xf32>")
    assert check(text, swap(ge.Add, lambda op: ge.Add(op.x2, op.x1))).checked


def test_a_mask_does_not_hide_other_errors():
    body = """%a = ge.Relu(%x) : (!t) -> !t
    %mask = ge.Const dense<[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -1.0e30]> : tensor<8xf32>
    %y = ge.Add(%a, %mask) : (!t, tensor<8xf32>) -> !t"""
    with pytest.raises(GeError, match="changed the result"):
        check(graph(body), DROP_RELU)


@pytest.mark.parametrize(
    ("body", "type", "reason"),
    [
        (
            "%a = ge.Sub(%x, %x) : (!t, !t) -> !t\n%y = ge.Div(%a, %a) : (!t, !t) -> !t",
            "f32",
            "NaN",
        ),
        (
            "%a = ge.Sub(%x, %x) : (!t, !t) -> !t\n%y = ge.Div(%a, %a) : (!t, !t) -> !t",
            "i32",
            "zero",
        ),
    ],
)
def test_outputs_that_say_nothing_are_unchecked(body, type, reason):
    with pytest.warns(UserWarning, match=f"is unchecked: .*{reason}"):
        assert not check(graph(body, type=f"tensor<4x{type}>"), "dce").checked


def test_a_branch_that_is_never_taken_is_unchecked():
    text = graph(
        """%y = "ge.If"(%flag, %x) ({
        ^bb0(%a: !t):
          ge.yield %a : !t
        }, {
        ^bb0(%b: !t):
          %r = ge.Relu(%b) : (!t) -> !t
          ge.yield %r : !t
        }) : (tensor<i1>, !t) -> !t""",
        "%flag: tensor<i1>, %x: !t",
    )
    with pytest.raises(GeError, match="changed the result"):
        check(text, DROP_RELU)
    with pytest.warns(UserWarning, match="the else branch of %y of 'ge.If' is unchecked"):
        check(text, DROP_RELU, inputs={"flag": True})


def test_lost_outputs_and_functions():
    def drop_output(module):
        function = module.body.block.first_op
        function.get_return_op().operands = []
        function.update_function_type()

    with pytest.raises(GeError, match="expected 1 output, found 0"):
        check(CHAIN, Edit(drop_output))
    with pytest.warns(UserWarning, match="'edit' left no function @main"):
        check(CHAIN, Edit(lambda module: Rewriter.erase_op(module.body.block.first_op)))
    with pytest.warns(UserWarning, match="it has no function to run"):
        check("", "dce")


def test_given_inputs_are_used_and_checked():
    assert check(CHAIN, DROP_RELU, inputs=[np.ones((4, 8), np.float32)]).checked
    with pytest.raises(GeError, match="there is no input 'z'"):
        check(CHAIN, "dce", inputs={"z": 1})
    with pytest.raises(GeError, match="only with verify_numerics"):
        ge_mlir.optimize(ge_mlir.parse(CHAIN), inputs={})


def test_the_command_exits_1_and_writes_nothing(tmp_path, monkeypatch, capsys):
    @dataclass(frozen=True)
    class Wrong(ModulePass):
        name = "wrong"

        def apply(self, ctx, op):
            DROP_RELU.apply(ctx, op)

    monkeypatch.setitem(registry.OUR_PASSES, "wrong", lambda: Wrong)
    source, target, ones = (tmp_path / name for name in ("in.mlir", "out.mlir", "x.npy"))
    source.write_text(CHAIN)
    np.save(ones, np.ones((4, 8), np.float32))
    command = [str(source), "--wrong", "--verify-numerics", "-o", str(target)]
    assert main(command) == 1
    assert "the pass 'wrong' changed the result" in capsys.readouterr().err
    assert not target.exists()
    assert main([*command, "--input", f"x={ones}"]) == 0
    assert "1 output kept through 1 change" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main([str(source), "--input", f"x={ones}"])
    assert "only --verify-numerics and --quantize-weights read inputs" in capsys.readouterr().err
