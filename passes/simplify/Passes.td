//===- Passes.td - From an importer's model to a tidy one --*- tablegen -*-===//
//
// The passes are in the order that they run. Each takes a model and gives one.
//
//===----------------------------------------------------------------------===//

include "mlir/Pass/PassBase.td"

class Oslo_Pass<string name> : Pass<name, "::mlir::ModuleOp">;

def MergeMapsPass : Oslo_Pass<"oslo-merge-maps"> {
  let summary = "Make one map of a formula that is spread over several";
  let description = [{
    The gradient of a map needs only its operands, so the steps of an activation
    are then no tensors to keep. A product's bias stays apart.
    Example: test/passes/simplify/merge-maps.mlir.
  }];
}
