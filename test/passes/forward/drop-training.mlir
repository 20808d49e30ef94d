// RUN: oslo-opt %S/Inputs/normed.mlir --oslo-drop-training=to=evaluate | FileCheck %s \
// RUN:   --check-prefix=EVALUATE --implicit-check-not="oslo.{{dropout|update|mode |output|loss}}"
// EVALUATE:      oslo.model @normed {{.*}} {oslo.entry = "evaluate"}
// EVALUATE:        %[[CENTRED:.*]] = oslo.map "bf,f->bf" arith.subf
// EVALUATE-NEXT:   oslo.contract "bd,dc->bc" %[[CENTRED]]
// EVALUATE:        oslo.metric "loss"
// EVALUATE-NEXT:   oslo.metric "accuracy"
// EVALUATE-NEXT:   oslo.yield

// Predictions need no labels.
// RUN: oslo-opt %S/Inputs/normed.mlir --oslo-drop-training=to=predict | FileCheck %s \
// RUN:   --check-prefix=PREDICT --implicit-check-not='"y"' --implicit-check-not=oslo.metric
// PREDICT: oslo.output "hidden"
// PREDICT: oslo.output "logits"

// The plan holds nothing but weights and activations.
// RUN: oslo-opt %S/Inputs/normed.mlir --oslo-compile="to=predict cluster=local:2 report=-" \
// RUN:   | FileCheck %s --check-prefix=ALONE --implicit-check-not='"optimizer"' \
// RUN:       --implicit-check-not='"gradients"' --implicit-check-not=exec.metrics
// ALONE:     parameters, f32, forward only, 8 samples a step
// ALONE:     exec.program @normed {{.*}} to predict
// ALONE:     exec.parameter "head.weight" {{.*}} frozen
// ALONE-NOT: exec.program

// RUN: oslo-opt %s --oslo-drop-training | FileCheck %s --check-prefix=ATTENTION
// ATTENTION-NOT: random_keys
// ATTENTION:     oslo.attention
// ATTENTION-NOT: dropout

// RUN: not oslo-opt %s --oslo-drop-training=to=predict 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: error: cannot predict: the model has no outputs

// RUN: sed 's/version 1/& attributes {oslo.no_evaluation = "it says so"}/' %s \
// RUN:   | not oslo-opt --oslo-drop-training 2>&1 | FileCheck %s --check-prefix=BARRED
// BARRED: error: cannot evaluate: it says so

// RUN: not oslo-opt %s --oslo-drop-training=to=train 2>&1 | FileCheck %s --check-prefix=ENTRY
// ENTRY: error: --oslo-drop-training has to=train, wanted evaluate or predict

// RUN: not oslo-opt %s --oslo-drop-training --oslo-drop-training 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TWICE
// TWICE: error: the model is forward-only already

!x = tensor<2x4x1x8xf32>

oslo.model @attends version 1 {
  %x = oslo.input "x" : !x
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<8x8xf32>
  %q = oslo.contract "bshd,de->bshe" %x, %w : (!x, tensor<8x8xf32>) -> !x
  %keys = oslo.random_keys site 0 : tensor<2x4x1xi32>
  %y, %lse = oslo.attention %q, %x, %x scale 1.0 dropout 0.5 keys %keys
      : (!x, !x, !x, tensor<2x4x1xi32>) -> (!x, tensor<2x4x1xf32>)
  oslo.loss %y : !x
}
