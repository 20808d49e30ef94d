// RUN: oslo-opt %s --exec-allocate --exec-emit=output=%t -split-input-file -verify-diagnostics

// expected-error @below {{found no exec.program; run the passes up to --oslo-schedule first}}
module {}

// -----

exec.program @no_metrics for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  // expected-error @below {{has 0 exec.metrics, wanted 1}}
  exec.stage 0 {}
}

// -----

// expected-error @below {{oslo.axis_order names dp twice; give each axis one place}}
module attributes {oslo.axis_order = "dp/tp/dp"} {
  exec.program @bad_order for cpu mesh <pp = 1, dp = 2, mb = 1, tp = 2, microbatch = 1> optimizer sgd {
    exec.stage 0 {}
  }
}

// -----

!f32 = !exec.buffer<4>
exec.program @two_shapes for cpu mesh <pp = 2, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %p = exec.alloc persistent : !f32
    exec.metrics %p, %p : !f32, !f32
    // expected-note @below {{but this binds it as 'tensor<1xf32>'}}
    exec.input "x" tensor<1xf32> <[{}]> in %p stride 256 : !f32
  }
  exec.stage 1 {
    %p = exec.alloc persistent : !f32
    // expected-error @below {{binds "x" as 'tensor<1xi32>'}}
    exec.input "x" tensor<1xi32> <[{}]> in %p stride 256 : !f32
  }
}

// -----

// expected-error @below {{oslo.files names "sub/notes", wanted a file name without a folder}}
module attributes {oslo.files = {"sub/notes" = ""}} {
  exec.program @nested_file for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
    exec.stage 0 {}
  }
}
