// Every op that a map may hold compiles, on vectors and on scalars. On the CPU
// that also means that it calls no library.
// RUN: oslo-opt %s --oslo-fuse --oslo-print-kernels=compile -o /dev/null | FileCheck %s
// RUN: sed s/40x//g\;s/a-\>a/-\>/ %s | oslo-opt --oslo-fuse --oslo-print-kernels=compile -o /dev/null | FileCheck %s
// CHECK: bytes of code

func.func @floats(%in: tensor<40xbf16>) -> tensor<40xf16> {
  %out = oslo.map "a->a" (%v0 = %in) : (tensor<40xbf16>) -> tensor<40xf16> {
    %v1 = math.absf %v0 : f32
    %v2 = math.exp %v1 : f32
    %v3 = math.exp2 %v2 : f32
    %v4 = math.expm1 %v3 : f32
    %v5 = math.log %v4 : f32
    %v6 = math.log2 %v5 : f32
    %v7 = math.log1p %v6 : f32
    %v8 = math.sqrt %v7 : f32
    %v9 = math.rsqrt %v8 : f32
    %v10 = math.tanh %v9 : f32
    %v11 = math.erf %v10 : f32
    %v12 = math.sin %v11 : f32
    %v13 = math.cos %v12 : f32
    %v14 = math.floor %v13 : f32
    %v15 = math.ceil %v14 : f32
    %v16 = math.powf %v15, %v13 : f32
    %v17 = arith.divf %v16, %v14 : f32
    %v18 = arith.maximumf %v17, %v15 : f32
    %v19 = arith.maxnumf %v18, %v16 : f32
    %v20 = arith.minimumf %v19, %v17 : f32
    %v21 = arith.minnumf %v20, %v18 : f32
    oslo.yield %v21 : f32
  }
  return %out : tensor<40xf16>
}

func.func @integers(%in: tensor<40xf32>) -> tensor<40xi1> {
  %out = oslo.map "a->a" (%v0 = %in) : (tensor<40xf32>) -> tensor<40xi1> {
    %v1 = arith.fptoui %v0 : f32 to i32
    %v2 = math.absi %v1 : i32
    %v3 = math.ctlz %v2 : i32
    %v4 = math.cttz %v3 : i32
    %v5 = math.ctpop %v4 : i32
    %v6 = arith.divsi %v5, %v2 : i32
    %v7 = arith.divui %v6, %v3 : i32
    %v8 = arith.ceildivsi %v7, %v4 : i32
    %v9 = arith.ceildivui %v8, %v5 : i32
    %v10 = arith.floordivsi %v9, %v6 : i32
    %v11 = arith.remsi %v10, %v7 : i32
    %v12 = arith.remui %v11, %v8 : i32
    %v13 = arith.shli %v12, %v9 : i32
    %v14 = arith.shrsi %v13, %v10 : i32
    %v15 = arith.shrui %v14, %v11 : i32
    %v16 = arith.maxsi %v15, %v12 : i32
    %v17 = arith.maxui %v16, %v13 : i32
    %v18 = arith.minsi %v17, %v14 : i32
    %v19 = arith.minui %v18, %v15 : i32
    %v20 = arith.ori %v19, %v16 : i32
    %v21 = arith.uitofp %v20 : i32 to f32
    %nan = math.isnan %v0 : f32
    %inf = math.isinf %v0 : f32
    %finite = math.isfinite %v21 : f32
    %normal = math.isnormal %v0 : f32
    %a = arith.xori %nan, %inf : i1
    %b = arith.xori %finite, %normal : i1
    %c = arith.xori %a, %b : i1
    oslo.yield %c : i1
  }
  return %out : tensor<40xi1>
}
