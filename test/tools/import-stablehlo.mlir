// RUN: oslo-opt %s --oslo-import-stablehlo | FileCheck %s
// RUN: oslo-opt %s --oslo-import-stablehlo=raw --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s --check-prefix=SCOPES
// RUN: oslo-opt %s --oslo-compile='cluster=local:2 pin=dp=2 report=-' -o /dev/null \
// RUN:   | FileCheck %s --check-prefix=PLAN
// RUN: not oslo import %s --parameters params.table 2>&1 | FileCheck %s --check-prefix=CHOSEN

// RUN: sed 's/stablehlo.tanh/stablehlo.popcnt/; s/offset_dims = \[1\]/offset_dims = [7]/' %s > %t.mlir
// RUN: not oslo import %t.mlir 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: sed 's/dense<1>/dense<0>/; /"func.call"/d; s/%%next, %%layer/%%next, %%h/' %s > %t.mlir
// RUN: not oslo import %t.mlir 2>&1 | FileCheck %s --check-prefix=ENDLESS
// RUN: sed 's/"stablehlo.tanh"(%%product)/"func.call"(%%h, %%w) <{callee = @layer}>/; s/(tensor<4x8xf32>) -> !rows/(!rows, !square) -> !rows/' %s > %t.mlir
// RUN: not oslo import %t.mlir 2>&1 | FileCheck %s --check-prefix=RECURSIVE

// CHECK:     oslo.model @loss
// CHECK-DAG: oslo.input "ids"
// CHECK-DAG: %[[TABLE:.*]] = oslo.parameter "table"
// CHECK-DAG: %[[W:.*]] = oslo.parameter "layers.0.w"
// CHECK:     oslo.gather %[[TABLE]]
// The loop is unrolled, and its calls are inlined.
// CHECK-COUNT-2: oslo.contract {{.*}}, %[[W]]
// CHECK-NOT: oslo.contract
// CHECK:     oslo.loss

// SCOPES: oslo.gather {{.*}} loc("embed"("stablehlo.gather"))
// SCOPES: oslo.contract {{.*}} loc("stack.block.dense"("stablehlo.dot_general"))

// PLAN: 2-way data parallel

// CHOSEN: input 'batch.ids' has the shape [4, 1], wanted the same samples first

// BAD:      stablehlo.gather names dimension 7 of a tensor of rank 2 (in embed)
// BAD-NEXT: stablehlo.popcnt is not supported (in stack.block)

// ENDLESS: stablehlo.while unrolls to more than 300000 ops
// RECURSIVE: func.call is nested more than 100 deep

!rows = tensor<4x8xf32>
!square = tensor<8x8xf32>
!count = tensor<i32>
!real = tensor<f32>

"builtin.module"() <{sym_name = "jit_loss"}> ({
  "func.func"() <{function_type = (!square, tensor<5x8xf32>, tensor<4x1xi32>) -> !real, sym_name = "main"}> ({
  ^bb0(%w: !square loc("params['layers'][0].w"), %table: tensor<5x8xf32> loc("params['table']"),
       %ids: tensor<4x1xi32> loc("batch['ids']")):
    %x = "stablehlo.gather"(%table, %ids) <{
      dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
      slice_sizes = array<i64: 1, 8>}> : (tensor<5x8xf32>, tensor<4x1xi32>) -> !rows loc("jit(loss)/embed/gather")
    %first = "stablehlo.constant"() <{value = dense<0> : !count}> : () -> !count
    %last:2 = "stablehlo.while"(%first, %x) ({
    ^bb0(%i: !count, %h: !rows):
      %end = "stablehlo.constant"() <{value = dense<2> : !count}> : () -> !count
      %goes = "stablehlo.compare"(%i, %end) <{comparison_direction = #stablehlo<comparison_direction LT>}> : (!count, !count) -> tensor<i1>
      "stablehlo.return"(%goes) : (tensor<i1>) -> ()
    }, {
    ^bb0(%i: !count, %h: !rows):
      %layer = "func.call"(%h, %w) <{callee = @layer}> : (!rows, !square) -> !rows loc("jit(loss)/stack/while/body/vmap(block)/jit(layer)")
      %step = "stablehlo.constant"() <{value = dense<1> : !count}> : () -> !count
      %next = "stablehlo.add"(%i, %step) : (!count, !count) -> !count
      "stablehlo.return"(%next, %layer) : (!count, !rows) -> ()
    }) : (!count, !rows) -> (!count, !rows)
    %zero = "stablehlo.constant"() <{value = dense<0.0> : !real}> : () -> !real
    %loss = "stablehlo.reduce"(%last#1, %zero) <{dimensions = array<i64: 0, 1>}> ({
    ^bb0(%a: !real, %b: !real):
      %sum = "stablehlo.add"(%a, %b) : (!real, !real) -> !real
      "stablehlo.return"(%sum) : (!real) -> ()
    }) : (!rows, !real) -> !real
    "func.return"(%loss) : (!real) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!rows, !square) -> !rows, sym_name = "layer", sym_visibility = "private"}> ({
  ^bb0(%h: !rows, %w: !square):
    %product = "stablehlo.dot_general"(%h, %w) <{
      dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}>
      : (!rows, !square) -> !rows loc("dense/bi,io->bo/dot_general")
    %result = "stablehlo.tanh"(%product) : (tensor<4x8xf32>) -> !rows
    "func.return"(%result) : (!rows) -> ()
  }) : () -> ()
}) : () -> ()
