builtin.module attributes {onnx.opset = 21 : i64, onnx.header = "ir_version: 10 graph { name: \22net\22 } opset_import { domain: \22\22 version: 21 }", ge.format_version = 2 : i64, ge.weights_id = "7063b5e24759826a32e09ff4a7916967"} {
  func.func @main(%x0: tensor<3x20xf32> {ge.name = "x0"}) -> (tensor<3x9xf32> {ge.name = "t2_0"}, tensor<3x9xf32> {ge.name = "t3_0"}) {
    %t0.0 = ge.Relu(%x0) : (tensor<3x20xf32>) -> tensor<3x20xf32>
    %w0 = ge.Const #ge.weight<"model.mlir.weights", offset = 64, size = 720> : tensor<20x9xf32> {ge.name = "w0"}
    %t1.0 = ge.BatchMatMulV2(%t0.0, %w0) : (tensor<3x20xf32>, tensor<20x9xf32>) -> tensor<3x9xf32>
    %t2.0 = ge.SoftmaxV2(%t1.0) : (tensor<3x9xf32>) -> tensor<3x9xf32>
    %t3.0 = ge.Hardmax(%t2.0) : (tensor<3x9xf32>) -> tensor<3x9xf32>
    func.return %t2.0, %t3.0 : tensor<3x9xf32>, tensor<3x9xf32>
  }
}
