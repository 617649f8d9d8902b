// DEFINE: %{opt} = ge-opt %s --load-pass-plugin=%S/Inputs/xdsl_passes.py
// RUN: %{opt} --run-ge-passes --verify-numerics | filecheck %s --check-prefixes NEG,ABS
// RUN: %{opt} --fold-double-neg | filecheck %s --check-prefixes NEG,KEPT
// RUN: %{opt} -p 'builtin.module(fold-double-neg,expand-abs)' | filecheck %s --check-prefixes NEG,ABS
// RUN: %{opt} --divide='by=4' 2>&1 > /dev/null | filecheck %s --check-prefix PRINTS
// RUN: not %{opt} --divide='by=0' 2>&1 | filecheck %s --check-prefix RAISES
// RUN: %{opt} --list-passes | filecheck %s --check-prefix LIST
// RUN: ge-opt %s --run-ge-passes 2>&1 | filecheck %s --check-prefix NONE

// NEG: func.func @main
// NEG-NOT: ge.Neg
// ABS: ge.Square(%x) : (tensor<2xf32>) -> tensor<2xf32>
// ABS-NEXT: ge.Sqrt
// KEPT: ge.Abs(%x)
// PRINTS: quotient 3
// RAISES: xdsl_passes.py:39:27: error: the pass 'divide' raised ZeroDivisionError
// RAISES-NOT: Traceback
// LIST: --expand-abs
// NONE: warning: --run-ge-passes has no passes to run
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = ge.Neg(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %b = ge.Neg(%a) : (tensor<2xf32>) -> tensor<2xf32>
  %y = ge.Abs(%b) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}
