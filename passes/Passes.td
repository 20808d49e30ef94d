//===- Passes.td - The passes, in the order that they run --*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

class Oslo_Pass<string name> : Pass<name, "::mlir::ModuleOp">;

def FreezePass : Oslo_Pass<"oslo-freeze"> {
  let summary = "Freeze the parameters that patterns name";
  let description = [{
    Runs on a model, before `--oslo-stack-weights`.
    Example: test/passes/finetune/freeze.mlir.
  }];
  let options = [
    ListOption<"patterns", "names", "std::string",
               "patterns of the parameters, or of the modules that hold them">
  ];
}

def LoraPass : Oslo_Pass<"oslo-lora"> {
  let summary = "Add low-rank adapters to products, and freeze all else";
  let description = [{
    Runs on a model, before `--oslo-stack-weights`. Names and formulas are those
    of PEFT. Example: test/passes/finetune/lora.mlir.
  }];
  let options = [
    Option<"rank", "rank", "int64_t", "8", "the rank of each adapter">,
    Option<"targets", "targets", "std::string", "",
           "a pattern of the modules to adapt; by default all but the last">,
    Option<"alpha", "alpha", "double", "0",
           "adapters are scaled by alpha / rank; by default it is the rank">,
    Option<"dropout", "dropout", "double", "0",
           "the rate of dropout on each adapter's input">
  ];
}

def DropTrainingPass : Oslo_Pass<"oslo-drop-training"> {
  let summary = "Make a model forward-only, to evaluate or to predict";
  let description = [{
    Runs on a model, before `--oslo-stack-weights`. All parameters are frozen, so
    the plan has no gradients and no optimizer state.
    Example: test/passes/forward/drop-training.mlir.
  }];
  let options = [
    Option<"entry", "to", "std::string", [{"evaluate"}], "evaluate or predict">
  ];
}

def ChannelsLastPass : Oslo_Pass<"oslo-channels-last"> {
  let summary = "Keep 16-bit images with their channels last, as tensor cores want";
  let description = [{
    Runs on a model for GPUs, before `--oslo-segment`. Inputs, parameters and
    outputs keep their order. Example: test/passes/codegen/channels-last.mlir.
  }];
}

def StackWeightsPass : Oslo_Pass<"oslo-stack-weights"> {
  let summary = "Make one product of those that apply like weights to one tensor";
  let description = [{
    Runs on a model, before `--oslo-segment`. The weights become one parameter,
    and stay apart in files. Example: test/passes/codegen/stack-weights.mlir.
  }];
}

def SegmentPass : Oslo_Pass<"oslo-segment"> {
  let summary = "Cut the model into segments, and share those that are equal";
  let description = [{
    Cuts where little crosses, and leaves the model as a list of calls. With
    `forward-only`, the module gains the modules `@evaluate` and `@predict`, whose
    models are cut at the same places, and which later passes compile by the same
    plan. Example: test/passes/segment/segment.mlir.
  }];
  let options = [
    Option<"withForwardOnly", "forward-only", "bool", "false",
           "also derive the models that evaluate and predict">
  ];
}

def AutodiffPass : Oslo_Pass<"oslo-autodiff"> {
  let summary = "Add the gradients to each segment's graph";
  let description = [{
    Runs after `--oslo-segment`. Afterwards attention is the only composite op.
    Example: test/passes/autodiff/autodiff.mlir.
  }];
}

def PrintRulesPass : Oslo_Pass<"oslo-print-rules"> {
  let summary = "Attach each op's sharding rule and cost, for reading";
  let description = [{ Example: test/dialects/oslo/rules.mlir. }];
}

def PlanPass : Oslo_Pass<"oslo-plan"> {
  let summary = "Search for the fastest plan that fits";
  let description = [{
    Runs after `--oslo-autodiff`. It adds an `oslo.plan`, a placement on each
    call, and the plan's JSON, and changes nothing else. If nothing fits, it adds
    the plan that comes nearest. Example: test/passes/plan/plan.mlir.
  }];
  let options = [
    Option<"cluster", "cluster", "std::string", [{"local"}],
           "local, local:N, PRESET:N or a JSON file">,
    Option<"memory", "memory", "std::string", "",
           "the budget of each device, such as 70GiB">,
    Option<"hostMemory", "host-memory", "std::string", "",
           "the host memory that each device may use, such as 200GiB">,
    ListOption<"cuts", "cut", "std::string", "where a stage must start">,
    ListOption<"keep", "keep", "std::string",
               "patterns of the activations that stay on the device">,
    ListOption<"swap", "swap", "std::string",
               "patterns of the activations that wait on the host">,
    ListOption<"recompute", "recompute", "std::string",
               "patterns of the activations that are not kept">,
    Option<"policyFile", "policy", "std::string", "",
           "a JSON file of patterns and pins for each type of device">,
    Option<"pins", "pin", "std::string", "", "fixed choices, such as tp=2,pp=4">,
    Option<"ghostBatch", "ghost-batch", "bool", "false",
           "let each micro-batch have its own statistics across samples">,
    Option<"optimizer", "optimizer", "std::string", [{"adamw"}],
           "a kind and its options, as in sgd+momentum+ema">,
    Option<"planFile", "plan", "std::string", "",
           "take this plan JSON in place of a search">
  ];
}

def PartitionPass : Oslo_Pass<"oslo-partition"> {
  let summary = "Give each segment local shapes and explicit collectives";
  let description = [{
    Applies the plan's mesh and splits through the ops' sharding rules.
    Example: test/passes/partition/megatron.mlir.
  }];
}

def EpiloguesPass : Oslo_Pass<"oslo-epilogues"> {
  let summary = "Let products on GPUs add their bias and residual";
  let description = [{
    An epilogue changes the rounding, so this runs before `--oslo-split` copies
    anything for recomputation. Example: test/passes/codegen/epilogues.mlir.
  }];
}

def SplitPass : Oslo_Pass<"oslo-split"> {
  let summary = "Choose what to keep, and split each graph into its passes";
  let description = [{
    Runs after `--oslo-partition`. What is not kept is recomputed inside the
    backward functions. A segment is cloned for each distinct choice. A call
    with `pieces` gets an `oslo.loop` around the ops on its largest tensor.
    Example: test/passes/memory/split.mlir.
  }];
}

def FusePass : Oslo_Pass<"oslo-fuse"> {
  let summary = "Group primitives into kernels";
  let description = [{
    Runs last on tensors. Afterwards a function holds only fusions, library ops,
    collectives and reshapes. Example: test/passes/codegen/fuse.mlir.
  }];
}

def SchedulePass : Oslo_Pass<"oslo-schedule"> {
  let summary = "Turn the sharded model into one program for each stage";
  let description = [{
    Runs after `--oslo-fuse`. It lays out the pipeline's table of calls and
    transfers, the swaps and the optimizer's update, and replaces the model by an
    `exec.program`. Example: test/passes/schedule/pipeline.mlir.
  }];
}

def JoinKernelsPass : Oslo_Pass<"exec-join-kernels"> {
  let summary = "Fuse the last kernels of a call with the first of the next";
  let description = [{
    Runs after `--oslo-schedule`, and changes no result.
    Example: test/passes/codegen/join-kernels.mlir.
  }];
}

def AllocatePass : Oslo_Pass<"exec-allocate"> {
  let summary = "Give every buffer and frame its offset";
  let description = [{ Example: test/passes/memory/allocate.mlir. }];
}

def CheckPass : Oslo_Pass<"exec-check"> {
  let summary = "Prove the program free of deadlock, races and wrong shardings";
  let description = [{
    Runs after `--exec-allocate`, and changes nothing.
    Example: test/passes/check/refused.mlir.
  }];
}

def MeasurePass : Oslo_Pass<"exec-measure"> {
  let summary = "Print each stage's arena beside its largest sum of live bytes";
  let description = [{
    Runs after `--exec-allocate`, and changes nothing.
    Example: test/passes/check/measure.mlir.
  }];
}

def PoisonPass : Oslo_Pass<"exec-poison"> {
  let summary = "Fill each buffer with NaN before its first use and after its last";
  let description = [{
    Runs after `--exec-check`. A right program gives the same bits with it.
    Example: test/passes/check/poison.mlir.
  }];
}

def EmitPass : Oslo_Pass<"exec-emit"> {
  let summary = "Compile the kernels and write the planned binary";
  let description = [{ Runs after `--exec-check`. }];
  let options = [
    Option<"output", "output", "std::string", "", "the binary to write">
  ];
}
