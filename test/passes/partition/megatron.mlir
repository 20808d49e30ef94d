// Tensor parallelism arrives at Megatron's collectives from the ops' rules alone.
// DEFINE: %{pins} =
// DEFINE: %{model} = cat %examples/transformer.mlir
// DEFINE: %{run} = %{model} | oslo-opt --oslo-segment --oslo-autodiff \
// DEFINE:   --oslo-plan="cluster=h100:2 pin=tp=2,microbatch=8,%{pins}" --oslo-partition --oslo-split \
// DEFINE:   | FileCheck %s --implicit-check-not=oslo.collective

// REDEFINE: %{pins} = sp=0
// RUN: %{run} --check-prefix=TP
// REDEFINE: %{model} = oslo import gpt2 --batch 8 --seq 32 -o -
// RUN: %{run} --check-prefix=TP
// REDEFINE: %{model} = oslo import llama3-8b --batch 8 --seq 32 --set num_hidden_layers=2 -o -
// RUN: %{run} --check-prefix=TP

// REDEFINE: %{pins} = sp=1
// RUN: %{run} --check-prefix=SP
// REDEFINE: %{model} = oslo import gpt2 --batch 8 --seq 32 -o -
// RUN: %{run} --check-prefix=SP

// The embedding.
// TP: func.func @forward
// TP:   oslo.collective all_reduce
// Attention, then the MLP: one all-reduce each way, though three products read
// the attention's input.
// TP: func.func @forward
// TP:   oslo.collective all_reduce
// TP: func.func @input_grads
// TP:   oslo.collective all_reduce
// TP: func.func @forward
// TP:   oslo.collective all_reduce
// TP: func.func @input_grads
// TP:   oslo.collective all_reduce
// The loss exchanges three numbers for each token, never the logits.
// TP: func.func @forward
// TP:   oslo.collective all_reduce {{.*}} by max : (tensor<8x32xf32>)
// TP-COUNT-2: oslo.collective all_reduce {{.*}} : (tensor<8x32xf32>)
// TP: func.func @input_grads
// TP:   oslo.collective all_reduce

// SP: func.func @forward
// SP:   oslo.collective reduce_scatter {{.*}} dim 1
// SP: func.func @input_grads
// SP:   oslo.collective all_gather {{.*}} dim 1
// SP: func.func @forward
// SP:   oslo.collective all_gather
// SP:   oslo.collective reduce_scatter
// SP: func.func @input_grads
// SP:   oslo.collective all_gather
// SP:   oslo.collective reduce_scatter
// SP: func.func @forward
// SP:   oslo.collective all_gather
// SP:   oslo.collective reduce_scatter
// SP: func.func @input_grads
// SP:   oslo.collective all_gather
// SP:   oslo.collective reduce_scatter
// SP: func.func @forward
// SP:   oslo.collective all_gather
// SP-COUNT-3: oslo.collective all_reduce {{.*}} : (tensor<8x32xf32>)
// SP: func.func @input_grads
// SP:   oslo.collective reduce_scatter

// On GPUs a long odd vocabulary is padded for the tensor cores, on one rank too.
// RUN: oslo import gpt2 --batch 8 --seq 32 -o - | oslo-opt --oslo-segment --oslo-autodiff \
// RUN:   --oslo-plan="cluster=h100:1 pin=microbatch=8" --oslo-partition \
// RUN:   | FileCheck %s --check-prefix=PADDED --implicit-check-not=oslo.collective
// PADDED: oslo.contract {{.*}} -> tensor<8x32x50304xf32>
