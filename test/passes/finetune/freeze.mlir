// RUN: oslo-opt %s --oslo-freeze='names=h\.1,first' | FileCheck %s
// RUN: oslo-opt %s --oslo-freeze='names=h\.1,first' --oslo-segment --oslo-autodiff \
// RUN:   | FileCheck %s --check-prefix=STEP
// RUN: oslo-opt %s --oslo-compile='cluster=local:1 freeze=first report=-' -o /dev/null \
// RUN:   | FileCheck %s --check-prefix=REPORT
// RUN: not oslo-opt %s --oslo-freeze='names=h\.2' 2>&1 | FileCheck %s --check-prefix=NONE
// RUN: not oslo-opt %s --oslo-freeze=names=weight 2>&1 | FileCheck %s --check-prefix=ALL

// A pattern matches whole parts of a name or of an alias.
// CHECK: oslo.parameter "h.0.weight" frozen
// CHECK: oslo.parameter "h.10.weight" normal
// CHECK: oslo.parameter "h.1.weight" frozen
// CHECK: oslo.parameter "h.11.weight" normal

// Equal layers, which differ in their gradients: none, the weight's, the input's.
// STEP: oslo.segment
// STEP-NOT: _grad
// STEP: oslo.segment
// STEP-NOT: operand_grad
// STEP: parameter_grad
// STEP-NOT: operand_grad
// STEP: oslo.segment
// STEP-NOT: parameter_grad
// STEP: operand_grad
// STEP-NOT: parameter_grad
// STEP: oslo.segment @loss

// REPORT: 64 parameters (48 trained)
// NONE: error: --freeze 'h\.2' matches no parameter; it must match whole parts of a name such as 'h.0.weight', 'h.1.weight', 'h.11.weight'
// ALL: error: --freeze 'weight' leaves no parameter to train
!x = tensor<8x4xf32>
!w = tensor<4x4xf32>
oslo.model @chain version 1 {
  %x = oslo.input "x" : !x
  %w0 = oslo.parameter "h.0.weight" normal(0.0, 0.5) aliases ["first.weight"] : !w
  %w1 = oslo.parameter "h.10.weight" normal(0.0, 0.5) : !w
  %w2 = oslo.parameter "h.1.weight" normal(0.0, 0.5) : !w
  %w3 = oslo.parameter "h.11.weight" normal(0.0, 0.5) : !w
  %a = oslo.contract "bd,df->bf" %x, %w0 : (!x, !w) -> !x
  %b = oslo.contract "bd,df->bf" %a, %w1 : (!x, !w) -> !x
  %c = oslo.contract "bd,df->bf" %b, %w2 : (!x, !w) -> !x
  %d = oslo.contract "bd,df->bf" %c, %w3 : (!x, !w) -> !x
  oslo.loss %d : !x
}
