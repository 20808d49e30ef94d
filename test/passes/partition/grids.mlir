// The layouts and collectives of 2-D, 2.5-D and 3-D tensor parallelism.
// DEFINE: %{ranks} = 4
// DEFINE: %{pins} = tp_mode=2d,sp=0,microbatch=8
// DEFINE: %{plan} = oslo-opt %examples/transformer.mlir --oslo-segment --oslo-autodiff \
// DEFINE:   --oslo-plan="cluster=h100:%{ranks} pin=tp=%{ranks},remat=none,%{pins}"
// DEFINE: %{run} = %{plan} --oslo-partition --oslo-split | FileCheck %s

// RUN: %{run} --check-prefix=SQUARE

// The table stays where it is, and the rows cross the diagonal.
// SQUARE-LABEL: oslo.segment @tokens
// SQUARE-NOT:   oslo.collective
// SQUARE:       oslo.gather {{.*}} (tensor<128x32xf32>, tensor<8x32xi32>)
// SQUARE-NEXT:  reduce_scatter {{.*}} over <{tp}> : {{.*}} -> tensor<4x32x32xf32>
// SQUARE-NEXT:  permute {{.*}} over <{tr, tp}> from [0, 2, 1, 3]

// SQUARE-LABEL: oslo.segment @mlp
// SQUARE:       func.func @forward({{.*}}tensor<4x32x32xf32> {oslo.layout = #oslo.layout<[{tr}, {}, {tp}]>
// The norm exchanges one number for each token.
// SQUARE:       all_reduce {{.*}} over <{tp}> : (tensor<4x32xf32>)
// Two panels are on their way before the first product, which sums over 16 of
// the 64 features.
// SQUARE:       all_gather {{.*}} over <{tp}>
// SQUARE:       all_gather {{.*}} over <{tr}> : (tensor<8x96xf32>) -> tensor<16x96xf32>
// SQUARE:       all_gather {{.*}} over <{tp}>
// SQUARE:       all_gather {{.*}} over <{tr}>
// SQUARE-NEXT:  oslo.contract "bsd,df->bsf" {{.*}} : (tensor<4x32x16xf32>, tensor<16x96xf32>)
// SQUARE-COUNT-3: oslo.contract "bsd,df->bsf" {{.*}} into
// The second product is summed and scattered panel by panel.
// SQUARE:       oslo.contract "bsf,fd->bsd" {{.*}} -> tensor<4x32x16xf32>
// SQUARE-COUNT-4: reduce_scatter {{.*}} over <{tp}>
// SQUARE-NOT:   oslo.collective
// SQUARE:       func.func @input_grads
// The weight gradients gather their own panels, and send no weights.
// SQUARE:       func.func @weight_grads
// SQUARE:       all_gather {{.*}} over <{tp}>
// SQUARE-COUNT-8: reduce_scatter {{.*}} over <{tr}>
// SQUARE-NOT:   oslo.collective

// SQUARE-LABEL: oslo.segment @loss
// SQUARE:       oslo.contract {{.*}} -> tensor<4x32x128xf32>
// SQUARE:       all_reduce {{.*}} over <{tp}> by max : (tensor<4x32xf32>)
// SQUARE:       oslo.parameter "tokens" {{.*}} layout <[{tp}, {tr}]>
// SQUARE:       oslo.parameter "0.mlp.norm" {{.*}} layout <[{tp}]>
// SQUARE:       oslo.parameter "0.mlp.up" {{.*}} layout <[{tr}, {tp}]>

// On GPUs, a panel of partial sums is freed before the next but one is made.
// RUN: %{plan} --oslo-partition --oslo-split --oslo-fuse --oslo-schedule | FileCheck %s --check-prefix=FREED
// FREED-LABEL: exec.routine @mlp_weight_grads
// FREED:       %[[FIRST:.*]] = exec.collective reduce_scatter
// FREED:       exec.matmul
// FREED-NOT:   exec.matmul
// FREED:       exec.await %[[FIRST]]

// The checker refuses a product of panels that do not match, and a loop that skips one.
// DEFINE: %{check} = not oslo-opt --oslo-split --oslo-fuse --oslo-schedule --exec-allocate --exec-check 2>&1
// RUN: %{plan} --oslo-partition -o %t.mlir
// RUN: sed 's/dim 2 from 8 {oslo.panel/dim 2 from 16 {oslo.panel/' %t.mlir | %{check} | FileCheck %s --check-prefix=MIXED
// MIXED: takes panels that do not belong together
// RUN: sed 's/from 8 {oslo.panel/from 16 {oslo.panel/' %t.mlir | %{check} | FileCheck %s --check-prefix=SKIPPED
// SKIPPED: takes panels that do not follow each other

// Depth ranks have tokens of their own, and meet only when gradients are summed.
// REDEFINE: %{ranks} = 8
// REDEFINE: %{pins} = tp_mode=2.5d,sp=0,microbatch=8
// RUN: %{run} --check-prefix=LAYERS --implicit-check-not='over <{td'
// LAYERS-LABEL: oslo.segment @mlp
// LAYERS:       func.func @forward({{.*}}tensor<2x32x32xf32> {oslo.layout = #oslo.layout<[{td, tr}, {}, {tp}]>
// LAYERS:       oslo.parameter "0.mlp.up" {{.*}} layout <[{tr}, {tp}]>

// REDEFINE: %{pins} = tp_mode=3d,sp=0,microbatch=8
// RUN: %{run} --check-prefix=CUBE
// CUBE-LABEL: oslo.segment @mlp
// CUBE:       func.func @forward({{.*}}tensor<2x32x32xf32> {oslo.layout = #oslo.layout<[{td, tp}, {}, {tr}]>
// CUBE-DAG:   all_gather {{.*}} over <{td}>
// CUBE-DAG:   all_gather {{.*}} over <{tp}>
// CUBE:       oslo.contract "bsd,df->bsf"
// CUBE:       reduce_scatter {{.*}} over <{tr}>
// CUBE:       oslo.parameter "0.mlp.up" {{.*}} layout <[{tr, tp}, {td}]>

// One sample at a time can only be cut along its sequence.
// REDEFINE: %{ranks} = 4
// REDEFINE: %{pins} = tp_mode=2d,microbatch=1
// RUN: %{run} --check-prefix=SEQUENCE
// SEQUENCE-LABEL: oslo.segment @mlp
// SEQUENCE:       func.func @forward({{.*}}tensor<1x16x32xf32> {oslo.layout = #oslo.layout<[{mb}, {tr}, {tp}]>

// REDEFINE: %{pins} = tp_mode=2d,sp=0,microbatch=1
// RUN: not %{plan} 2>&1 | FileCheck %s --check-prefix=UNEVEN
// UNEVEN: error: tp_mode=2d with sp=0 cuts each micro-batch into 2 equal shares of samples, but it has 1; make microbatch a multiple of 2, or cut the sequence with sp=1

// In 16 bits the panels add up in f32, and so do the terms of more than two ranks.
// RUN: oslo import gpt2 --batch 4 --seq 32 --dtype bf16 --set n_layer=1 -o - | oslo-opt --oslo-segment \
// RUN:   --oslo-autodiff --oslo-plan="cluster=h100:16 pin=tp=16,tp_mode=2d,sp=0,microbatch=4" \
// RUN:   --oslo-partition | FileCheck %s --check-prefix=NARROW
// NARROW: oslo.contract {{.*}} into {{.*}}xbf16>, tensor<{{.*}}xf32>) -> tensor<{{.*}}xf32>
// NARROW: reduce_scatter {{.*}} over <{tp}> : (tensor<{{[0-9x]*}}f32>)
