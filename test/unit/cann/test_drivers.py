"""`ge.offline_compile`, `ge.error`, `ge.custom_op` and `ge.runtime`."""

from pathlib import Path
from typing import List, Optional, Tuple  # noqa: UP035 (as GE's samples spell them)

import numpy as np
import pytest

import ge_mlir
from ge_mlir import cann
from ge_mlir.cann import offline_compile as offline
from ge_mlir.cann.custom_op import (
    AnnotatedKernelLaunchInfo,
    get_declare_launch_args_ctx,
    get_execute_ctx,
    get_registered_op_impls,
    register_op,
    register_op_impl,
)
from ge_mlir.cann.error import GeError
from ge_mlir.cann.es import all as es
from ge_mlir.cann.graph import DataType, Tensor
from ge_mlir.cann.runtime import TensorDesc
from ge_mlir.cann.session import Session
from ge_mlir.cli import run as ge_run

from helpers.commands import caller
from helpers.ge_passes import arrays, build


def test_a_model_knows_its_length_and_takes_atcs_options():
    offline.build_initialize({"ge.socVersion": "Ascend910B"})
    options = {"input_shape": "input_0:3", "output_type": "FP16", "input_format": "ND"}
    model = offline.build_model(build(es.Neg, None), options)
    offline.save_model("neg", model)
    assert model.length == model.get_length() == Path("neg.gem").stat().st_size
    (found,) = ge_mlir.load_program("neg.gem").run([np.float32([1, 2, 3])])
    np.testing.assert_array_equal(found, np.float16([-1, -2, -3]), strict=True)


def test_a_bundle_holds_several_programs(capsys):
    graphs = [offline.GraphWithOptions(build(op, [2])) for op in (es.Neg, es.Abs)]
    offline.bundle_save_model("both", model := offline.bundle_build_model(graphs))
    assert model.length == Path("both.gem").stat().st_size
    (x,) = arrays(2)
    for index, expected in enumerate((-x, abs(x))):
        np.testing.assert_array_equal(
            ge_mlir.load_program("both.gem", index=index).run([x])[0], expected
        )
    call = caller(capsys, ge_run)
    assert call("both.gem", "--index=1", "--verify")[0] == 0
    assert "it is a bundle of 2 programs; pick one by its index" in call("both.gem")[2]
    assert "expected an index below 2, found 2" in call("both.gem", "--index=2")[2]
    with pytest.raises(ValueError, match="at least 2 graphs for a bundle, found 1"):
        offline.bundle_build_model(graphs[:1])


def test_a_failure_names_the_call():
    bad = build(es.MatMul, [2, 3], [2, 3])
    model = offline.build_model(build(es.Neg, [1]))
    calls = [
        (lambda: offline.build_model(bad), "BuildModel", {}),
        (
            lambda: offline.bundle_build_model([offline.GraphWithOptions(bad)] * 2),
            "BundleBuildModel",
            {"graph_count": 2},
        ),
        (lambda: offline.save_model("no/m", model), "SaveModel", {"output_file": "no/m"}),
        (lambda: Session().run_graph(4, []), "RunGraph", {"graph_id": 4}),
        (lambda: Session().remove_graph(4), "RemoveGraph", {"graph_id": 4}),
    ]
    for call, name, context in calls:
        with pytest.raises(GeError) as caught:
            call()
        assert isinstance(caught.value, RuntimeError) and caught.value.error_message
        assert (caught.value.api_name, caught.value.context) == (name, context)


def test_an_integer_is_added_to_a_float_as_a_float():
    builder, session = cann.es.GraphBuilder(), Session()
    x, i = builder.create_input(0), builder.create_input(1, data_type=DataType.DT_INT64)
    session.add_graph(0, builder.build_and_reset([x + i, i + x]))
    given = Tensor([0.5, 1.5], shape=[2]), Tensor([1, 2.9], None, DataType.DT_INT64, shape=[2])
    assert [each.data for each in session.run_graph(0, list(given))] == [[1.5, 3.5]] * 2


def test_a_shape_rule_gives_the_prototype_and_the_types():
    @register_op(op_type="Stack", mutates_args=["first"])
    def rule(
        first: TensorDesc,
        rest: List[TensorDesc],  # noqa: UP006
        mask: Optional[TensorDesc],  # noqa: UP045
        *,
        times: int = 2,
    ) -> Tuple[TensorDesc, TensorDesc]:  # noqa: UP006
        assert mask is None
        dims = [times * len(rest), *first.shape.origin_shape.dims]
        return first, TensorDesc(dims, DataType.DT_INT8)

    module = cann.to_module(build(lambda x: es.Stack(x, [x, x], times=3).output1, [4]))
    assert "-> (tensor<4xf32>, tensor<6x4xi8>)" in ge_mlir.to_mlir(module)
    with pytest.raises(ValueError, match="'Stack' already has a shape rule"):

        @register_op(op_type="Stack")
        def second(x: TensorDesc) -> None: ...


@pytest.mark.parametrize(
    ("signature", "mutated", "words"),
    [
        ("(x) -> None", (), "the input 'x' of A to be annotated"),
        ("(x: 'Absent') -> None", (), "cannot read the annotations"),
        ("(x: TensorDesc)", (), "to be annotated as returning"),
        ("(*, k: dict) -> None", (), "the attribute 'k' to be annotated"),
        ("(*, k: float = 1) -> None", (), "the default of 'k' to be a Float"),
        ("(x: TensorDesc) -> TensorDesc", "x", "'mutates_args' to be a list or a tuple"),
        ("(x: TensorDesc) -> TensorDesc", ["y"], "expected 'mutates_args' .*found 'y'"),
    ],
)
def test_bad_shape_rules(signature, mutated, words):
    exec(f"def rule{signature}: ...", scope := {"TensorDesc": TensorDesc})
    with pytest.raises(TypeError, match=words):
        register_op(op_type="A", mutates_args=mutated)(scope["rule"])


def test_a_kernel_class_is_listed_and_never_run():
    @register_op_impl(op_type="A")
    class Kernel:
        def execute(self): ...

    (found,) = get_registered_op_impls()
    assert (found.op_type, found.cls, found.interfaces) == ("A", Kernel, ["eager_execute"])
    with pytest.raises(ValueError, match="already has an implementation"):
        register_op_impl(op_type="A")(Kernel)
    with pytest.raises(TypeError, match="a class with execute or declare_launch_args"):
        register_op_impl(op_type="B")(dict)
    for call in (get_execute_ctx, get_declare_launch_args_ctx, AnnotatedKernelLaunchInfo):
        with pytest.raises(RuntimeError, match="needs an NPU"):
            call()


def test_the_files_of_custom_packages_are_imported(monkeypatch):
    Path("package").mkdir()
    Path("package/op.py").write_text(
        "from ge.custom_op import register_op\n"
        "from ge.runtime import TensorDesc\n"
        "@register_op(op_type='Packaged')\n"
        "def rule(x: TensorDesc) -> TensorDesc: return x\n"
    )
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", "package")
    cann.load_plugins()
    assert "Packaged" in es.__all__
