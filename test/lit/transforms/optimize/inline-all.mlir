// RUN: ge-opt %s --inline | filecheck %s
// RUN: ge-opt %s --inline | not grep -e "@twice" -e "@unused"

// CHECK-LABEL: func.func @main(
// CHECK-SAME: %[[X:[^ ,:)]+]]: tensor<2xf32>) -> tensor<2xf32> {
// CHECK-NEXT: %[[A:[^ ,:)]+]] = ge.Exp(%[[X]]) : (tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT: %[[A_1:[^ ,:)]+]] = ge.Exp(%[[A]]) : (tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT: %[[B:[^ ,:)]+]] = func.call @endless(%[[A_1]]) : (tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT: %[[Y:[^ ,:)]+]] = func.call @elsewhere(%[[B]]) : (tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT: func.return %[[Y]] : tensor<2xf32>
// CHECK-NEXT: }
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = func.call @twice(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %b = func.call @endless(%a) : (tensor<2xf32>) -> tensor<2xf32>
  %y = func.call @elsewhere(%b) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

func.func private @twice(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = func.call @once(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %y = func.call @once(%a) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

func.func private @unused(%x: tensor<2xf32>) -> tensor<2xf32> {
  func.return %x : tensor<2xf32>
}

// CHECK-LABEL: func.func @once(
// CHECK-SAME: %[[X:[^ ,:)]+]]: tensor<2xf32>) -> tensor<2xf32> {
// CHECK-NEXT: %[[Y:[^ ,:)]+]] = ge.Exp(%[[X]]) : (tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT: func.return %[[Y]] : tensor<2xf32>
// CHECK-NEXT: }
func.func @once(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = ge.Exp(%x) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: func.func private @endless(
// CHECK-SAME: %[[X:[^ ,:)]+]]: tensor<2xf32>) -> tensor<2xf32> {
// CHECK-NEXT: %[[Y:[^ ,:)]+]] = func.call @endless(%[[X]]) : (tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT: func.return %[[Y]] : tensor<2xf32>
// CHECK-NEXT: }
func.func private @endless(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = func.call @endless(%x) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: func.func private @elsewhere(
// CHECK-SAME: tensor<2xf32>) -> tensor<2xf32>
func.func private @elsewhere(tensor<2xf32>) -> tensor<2xf32>
