builtin.module attributes {onnx.opset = 19 : i64, onnx.header = "ir_version: 9 graph { name: \22g\22 } opset_import { domain: \22\22 version: 19 }", ge.format_version = 2 : i64} {
  func.func @main(%x: tensor<?x4x4x4xf32> {ge.name = "x", ge.dims = ["N", "", "", ""]}, %i: tensor<3xi64> {ge.name = "i"}, %u: tensor<3xui8> {ge.name = "u"}, %c: tensor<i1> {ge.name = "c"}) -> (tensor<?x4x4x4xf32> {ge.name = "celu", ge.dims = ["N", "", "", ""]}, tensor<?x16x2x2xf32> {ge.name = "deep", ge.dims = ["N", "", "", ""]}, tensor<?x1x8x8xf32> {ge.name = "wide", ge.dims = ["N", "", "", ""]}, tensor<4x?xi64> {ge.name = "found", ge.dims = ["", "unk__0"]}, tensor<3x5xf32> {ge.name = "hot"}, tensor<?x4x4x4xf32> {ge.name = "leaky", ge.dims = ["N", "", "", ""]}, tensor<?x4x8xf32> {ge.name = "line", ge.dims = ["N", "", ""]}, tensor<?x2x2x4x5xf32> {ge.name = "cube", ge.dims = ["N", "", "", "", ""]}, tensor<?x2x1x2x2xf32> {ge.name = "peak", ge.dims = ["N", "", "", "", ""]}, tensor<?x1x4x4xf32> {ge.name = "lse", ge.dims = ["N", "", "", ""]}, tensor<3xui8> {ge.name = "left"}, tensor<4xf32> {ge.name = "put"}, tensor<?x4x4x4xi1> {ge.name = "inf", ge.dims = ["N", "", "", ""]}, tensor<?x1x4x4xi64> {ge.name = "arg", ge.dims = ["N", "", "", ""]}, tensor<?x4x4x4xf32> {ge.name = "chosen", ge.dims = ["N", "", "", ""]}) {
    %celu = ge.Celu(%x) {alpha1 = 2.000000e+00 : f32, alpha2 = 2.000000e+00 : f32} : (tensor<?x4x4x4xf32>) -> tensor<?x4x4x4xf32>
    %deep = ge.SpaceToDepth(%x) {data_format = "NCHW", block_size = 2 : i64} : (tensor<?x4x4x4xf32>) -> tensor<?x16x2x2xf32>
    %wide = ge.DepthToSpace(%x) {data_format = "NCHW", block_size = 2 : i64, mode = "CRD"} : (tensor<?x4x4x4xf32>) -> tensor<?x1x8x8xf32>
    %r = ge.Relu(%x) : (tensor<?x4x4x4xf32>) -> tensor<?x4x4x4xf32>
    %found = ge.NonZero(%r) {transpose = true} : (tensor<?x4x4x4xf32>) -> tensor<4x?xi64>
    %depth = ge.Const dense<5> : tensor<i64> {ge.name = "depth"}
    %offon = ge.Const dense<[-1.000000e+00, 2.000000e+00]> : tensor<2xf32> {ge.name = "offon"}
    %hot = ge.OnnxOneHot(%i, %depth, %offon) : (tensor<3xi64>, tensor<i64>, tensor<2xf32>) -> tensor<3x5xf32>
    %slope = ge.Const dense<[1.000000e-01, 2.000000e-01, 3.000000e-01, 4.000000e-01]> : tensor<4xf32> {ge.name = "slope"}
    %leaky = ge.PRelu(%x, %slope) {per_channel = false} : (tensor<?x4x4x4xf32>, tensor<4xf32>) -> tensor<?x4x4x4xf32>
    %s3 = ge.Const dense<[0, 4, 16]> : tensor<3xi64> {ge.name = "s3"}
    %x3 = ge.Reshape(%x, %s3) : (tensor<?x4x4x4xf32>, tensor<3xi64>) -> tensor<?x4x16xf32>
    %s5 = ge.Const dense<[0, 2, 2, 4, 4]> : tensor<5xi64> {ge.name = "s5"}
    %x5 = ge.Reshape(%x, %s5) : (tensor<?x4x4x4xf32>, tensor<5xi64>) -> tensor<?x2x2x4x4xf32>
    %line = ge.AvgPool1D(%x3) {pads = [1, 1], ksize = 3 : i64, strides = 2 : i64} : (tensor<?x4x16xf32>) -> tensor<?x4x8xf32>
    %cube = ge.AvgPool3D(%x5) {count_include_pad = false, ksize = [1, 1, 2, 2, 2], strides = [1, 1, 1, 1, 1], pads = [1, 0, 0, 1, 1, 1], data_format = "NCDHW"} : (tensor<?x2x2x4x4xf32>) -> tensor<?x2x2x4x5xf32>
    %peak = ge.MaxPool3D(%x5) {ksize = [1, 1, 2, 3, 2], strides = [1, 1, 1, 2, 2], data_format = "NCDHW", padding = "CALCULATED", ceil_mode = 1 : i64} : (tensor<?x2x2x4x4xf32>) -> tensor<?x2x1x2x2xf32>
    %one = ge.Const dense<1> : tensor<1xi64> {ge.name = "one"}
    %lse = ge.ReduceLogSumExp(%x, %one) {noop_with_empty_axes = false, keep_dims = true} : (tensor<?x4x4x4xf32>, tensor<1xi64>) -> tensor<?x1x4x4xf32>
    %bits = ge.Const dense<[1, 2, 3]> : tensor<3xui8> {ge.name = "bits"}
    %left = ge.LeftShift(%u, %bits) : (tensor<3xui8>, tensor<3xui8>) -> tensor<3xui8>
    %at = ge.Const dense<1> : tensor<1x1xi64> {ge.name = "at"}
    %new = ge.Const dense<7.000000e+00> : tensor<1xf32> {ge.name = "new"}
    %put = ge.TensorScatterUpdate(%slope, %at, %new) {reduction = "add"} : (tensor<4xf32>, tensor<1x1xi64>, tensor<1xf32>) -> tensor<4xf32>
    %zero = ge.Const dense<0.000000e+00> : tensor<f32> {ge.name = "zero"}
    %q = ge.Div(%x, %zero) : (tensor<?x4x4x4xf32>, tensor<f32>) -> tensor<?x4x4x4xf32>
    %inf = ge.IsInf(%q) {detect_negative = false} : (tensor<?x4x4x4xf32>) -> tensor<?x4x4x4xi1>
    %0 = ge.Const dense<1> : tensor<i32>
    %arg = ge.ArgMaxV2(%x, %0) {keep_dims = true} : (tensor<?x4x4x4xf32>, tensor<i32>) -> tensor<?x1x4x4xi64>
    %chosen = ge.If(%c, %x, %r) ({
    ^bb0(%x_1: tensor<?x4x4x4xf32>, %r_1: tensor<?x4x4x4xf32>):
      %a = ge.Add(%x_1, %r_1) : (tensor<?x4x4x4xf32>, tensor<?x4x4x4xf32>) -> tensor<?x4x4x4xf32>
      ge.yield %a : tensor<?x4x4x4xf32>
    }, {
    ^bb0(%x_2: tensor<?x4x4x4xf32>, %r_2: tensor<?x4x4x4xf32>):
      %b = ge.Sub(%r_2, %x_2) : (tensor<?x4x4x4xf32>, tensor<?x4x4x4xf32>) -> tensor<?x4x4x4xf32>
      ge.yield %b : tensor<?x4x4x4xf32>
    }) : (tensor<i1>, tensor<?x4x4x4xf32>, tensor<?x4x4x4xf32>) -> tensor<?x4x4x4xf32>
    func.return %celu, %deep, %wide, %found, %hot, %leaky, %line, %cube, %peak, %lse, %left, %put, %inf, %arg, %chosen : tensor<?x4x4x4xf32>, tensor<?x16x2x2xf32>, tensor<?x1x8x8xf32>, tensor<4x?xi64>, tensor<3x5xf32>, tensor<?x4x4x4xf32>, tensor<?x4x8xf32>, tensor<?x2x2x4x5xf32>, tensor<?x2x1x2x2xf32>, tensor<?x1x4x4xf32>, tensor<3xui8>, tensor<4xf32>, tensor<?x4x4x4xi1>, tensor<?x1x4x4xi64>, tensor<?x4x4x4xf32>
  }
}
