//===- Passes.td - From an importer's model to a tidy one --*- tablegen -*-===//
//
// The passes are in the order that they run. Each takes a model and gives one.
//
//===----------------------------------------------------------------------===//

include "mlir/Pass/PassBase.td"

class Oslo_Pass<string name> : Pass<name, "::mlir::ModuleOp">;

def SinkModesPass : Oslo_Pass<"oslo-sink-modes"> {
  let summary = "Put each oslo.mode inside a map, until --oslo-lift-modes";
  let description = [{ Example: test/passes/simplify/modes.mlir. }];
}

def TrimSpectraPass : Oslo_Pass<"oslo-trim-spectra"> {
  let summary = "Keep Fourier transforms from modes that are dropped or zero";
  let description = [{ Example: test/passes/simplify/trim-spectra.mlir. }];
}

def ShowFactorsPass : Oslo_Pass<"oslo-show-factors"> {
  let summary = "Split dimensions into the factors that reshapes reveal";
  let description = [{
    Reshapes, transposes, broadcasts and dimensions of extent 1 then vanish into
    the indices of other ops, and weights show their heads.
    Example: test/passes/simplify/show-factors.mlir.
  }];
}

def FindCompositesPass : Oslo_Pass<"oslo-find-composites"> {
  let summary = "Find means, norms, softmax and cross-entropy in their primitives";
  let description = [{
    A formula counts however it is spread over maps, and however the laws of
    arithmetic have rearranged it. A norm takes in the scale and the bias that
    follow it. Example: test/passes/simplify/find-composites.mlir.
  }];
}

def FindAttentionPass : Oslo_Pass<"oslo-find-attention"> {
  let summary = "Make an oslo.attention of two products and a softmax";
  let description = [{
    Runs after `--oslo-show-factors`, and leaves a transpose for another run of
    that to remove. A mask that attention has no word for becomes a bias.
    Example: test/passes/simplify/find-attention.mlir.
  }];
}

def MarkSamplesPass : Oslo_Pass<"oslo-mark-samples"> {
  let summary = "Keep the rows that pad a short batch out of all reductions";
  let description = [{
    A mean across the batch becomes one `over_samples`, and so does a sum that is
    divided by a multiple of the batch. Other reductions across it are masked.
    Example: test/passes/simplify/mark-samples.mlir.
  }];
}

def SplitLossPass : Oslo_Pass<"oslo-split-loss"> {
  let summary = "Give each sample its own terms of a scalar loss";
  let description = [{
    Runs after `--oslo-mark-samples`. A loss that is affine in its sums across
    the batch then allows micro-batches; any other stays as it is.
    Example: test/passes/simplify/split-loss.mlir.
  }];
}

def LimitInputsPass : Oslo_Pass<"oslo-limit-inputs"> {
  let summary = "Give positions and labels the range that their uses allow";
  let description = [{ Example: test/passes/simplify/limit-inputs.mlir. }];
}

def MergeMapsPass : Oslo_Pass<"oslo-merge-maps"> {
  let summary = "Make one map of a formula that is spread over several";
  let description = [{
    The gradient of a map needs only its operands, so the steps of an activation
    are then no tensors to keep. A product's bias stays apart.
    Example: test/passes/simplify/merge-maps.mlir.
  }];
}

def FindTransformsPass : Oslo_Pass<"oslo-find-transforms"> {
  let summary = "Make an oslo.transform of each contraction with a fixed table";
  let description = [{
    A large table becomes a buffer that carries its values, so that it is split
    and counted like a weight.
    Example: test/passes/simplify/find-transforms.mlir.
  }];
}

def NameActivationsPass : Oslo_Pass<"oslo-name-activations"> {
  let summary = "Name activations after the modules in their locations";
  let description = [{
    Equal layers get equal names, and so still share a segment.
    Example: test/passes/simplify/name-activations.mlir.
  }];
}

def SetPrecisionPass : Oslo_Pass<"oslo-set-precision"> {
  let summary = "Give weights and activations a narrow float type";
  let description = [{
    Takes a model in f32. Tables, masks, statistics, buffers and the loss stay
    f32. Example: test/passes/simplify/set-precision.mlir.
  }];
  let options = [
    Option<"element", "element", "std::string", [{"f32"}], "f32, bf16 or f16">
  ];
}

def LiftModesPass : Oslo_Pass<"oslo-lift-modes"> {
  let summary = "Make of a map with modes one map for each, and a mode of the two";
  let description = [{ Example: test/passes/simplify/modes.mlir. }];
}

def AddMetricsPass : Oslo_Pass<"oslo-add-metrics"> {
  let summary = "Derive metrics and outputs from the loss's cross-entropies";
  let description = [{
    A model with no metrics gets an accuracy for each, and one with no outputs
    gets the logits. A language model also gets a perplexity, and its likeliest
    tokens as the one output that is not optional. A second run adds nothing.
    Example: test/passes/simplify/add-metrics.mlir.
  }];
}
