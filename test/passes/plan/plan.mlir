// DEFINE: %{step} = oslo-opt %examples/transformer.mlir --oslo-segment --oslo-autodiff

// RUN: %{step} --oslo-plan="cluster=h100:8 pin=dp=2,tp=2,sp=1,microbatch=1,zero=3,schedule=v" \
// RUN:   --oslo-report=output=%t.json > %t.searched
// RUN: FileCheck %s < %t.searched
// CHECK: oslo.plan cuda mesh <pp = 2, dp = 2, mb = 4, tp = 2, microbatch = 1> splits [
// CHECK-DAG: #oslo.dim<"tokens", 0>
// CHECK-DAG: #oslo.dim<"0.mlp.up", 1>
// CHECK-DAG: #oslo.dim<"0.attention.query", 1>
// CHECK-SAME: sequence_parallel zero 3 schedule v
// CHECK: oslo.call @tokens({{.*}} on <stage = 0, remat = none>
// CHECK: oslo.call @loss({{.*}} on <stage = 0, remat = none, chunk = 1>

// A stored plan gives the same choices.
// RUN: %{step} --oslo-plan=plan=%t.json | FileCheck %s
// RUN: not oslo-opt %examples/mlp.mlir --oslo-compile=plan=%t.json 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: cannot use the plan {{.*}}: it was made for another model: name is "transformer" in the plan and "mlp" here
// RUN: sed 's/"v"/"fast"/' %t.json > %t.edited.json
// RUN: not %{step} --oslo-plan=plan=%t.edited.json 2>&1 | FileCheck %s --check-prefix=EDITED
// EDITED: pin schedule=fast has an unknown value; use schedule=gpipe|1f1b
// RUN: sed 's/"v"/"interleaved"/' %t.json > %t.edited.json
// RUN: not %{step} --oslo-plan=plan=%t.edited.json 2>&1 | FileCheck %s --check-prefix=ORDER
// ORDER: has stage 1 and chunk 1, wanted 2 stages with 2 chunks each, in the order of schedule=interleaved
// RUN: sed 's/"offload": "none"/"offload": "disk"/' %t.json > %t.edited.json
// RUN: not %{step} --oslo-plan=plan=%t.edited.json 2>&1 | FileCheck %s --check-prefix=DISK
// DISK: plan.placements[0].offload is "disk", wanted a known name

// The first half of each layer is replayed, so a layer keeps one tensor. A plan
// stores that, and one without the optional fields still opens.
// RUN: %{step} --oslo-plan="cluster=local:1 pin=remat=full,swap=all" --oslo-report=output=%t.json \
// RUN:   | FileCheck %s --check-prefix=FULL
// RUN: %{step} --oslo-plan=plan=%t.json | FileCheck %s --check-prefix=FULL
// FULL: on <stage = 0, remat = full, swap = true, offload = weights>
// FULL-NEXT: on <stage = 0, remat = none, swap = true, offload = weights, replay = true>
// FULL-NEXT: on <stage = 0, remat = full, swap = true, offload = weights>
// FULL-NEXT: replay = true
// RUN: sed -E '/"segment":/s/, "(choice|chunk|offload|pieces|replay)": [^,}]*//g; /"host_budget_bytes":/d' %t.json > %t.edited.json
// RUN: %{step} --oslo-plan=plan=%t.edited.json | FileCheck %s --check-prefix=PLAIN
// PLAIN: on <stage = 0, remat = full, swap = true>

// RUN: not %{step} --oslo-plan="cluster=local:4 pin=tp=3" 2>&1 | FileCheck %s --check-prefix=DEVICES
// DEVICES: with the pins tp=3, dp * tp * pp cannot equal the cluster's number of devices, 4
// RUN: not %{step} --oslo-plan="cluster=local:8 pin=pp=8" 2>&1 | FileCheck %s --check-prefix=STAGES
// STAGES: more stages than the 6 that the model can be cut into
// RUN: not %{step} --oslo-plan="cluster=local:2 pin=dp=2,sp=1" 2>&1 | FileCheck %s --check-prefix=ALONE
// ALONE: sp=1 splits the sequence among tensor-parallel ranks
// RUN: not %{step} --oslo-plan="cluster=local:2 pin=dp=2,microbatch=5" 2>&1 | FileCheck %s --check-prefix=SHARE
// SHARE: microbatch=5 is more than a data-parallel rank's share of the batch of 8
// RUN: not oslo-opt %examples/mlp.mlir --oslo-compile="cluster=local:2 pin=sp=1" 2>&1 | FileCheck %s --check-prefix=FLAT
// FLAT: sp=1 needs a sequence
// RUN: not oslo-opt %examples/mlp.mlir --oslo-compile="cluster=local:2 memory=1KiB" 2>&1 | FileCheck %s --check-prefix=SMALL
// SMALL: no plan fits in 1 KiB a device; the least that would is
// RUN: not %{step} --oslo-plan="cluster=local:2 pin=pp=2,chunks=4" 2>&1 | FileCheck %s --check-prefix=CHUNKS
// CHUNKS: more chunks, over all stages, than the 6 that the model can be cut into
