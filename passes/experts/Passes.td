//===- Passes.td - Passes over the experts of a model ------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def MakeExpertsPass : Pass<"oslo-make-experts", "::mlir::ModuleOp"> {
  let summary = "Turn each MLP into experts that start as its copies";
  let description = [{
    Runs on a model, before `--oslo-freeze`.
    Example: test/passes/experts/make-experts.mlir.
  }];
  let options = [
    Option<"experts", "experts", "int64_t", "8", "the experts of each MLP">,
    Option<"topK", "top-k", "int64_t", "2", "how many each token goes to">
  ];
}

def LimitExpertsPass : Pass<"oslo-limit-experts", "::mlir::ModuleOp"> {
  let summary = "Bound the tokens that an expert takes from each sample";
  let description = [{
    Runs on a model. Example: test/passes/experts/routing.mlir.
  }];
  let options = [
    Option<"factor", "capacity-factor", "double", "1",
           "the bound, as a multiple of an even share">
  ];
}

def BalanceExpertsPass : Pass<"oslo-balance-experts", "::mlir::ModuleOp"> {
  let summary = "Add the loss that spreads tokens over experts";
  let description = [{
    Runs on a model. Example: test/passes/experts/routing.mlir.
  }];
  let options = [
    Option<"coefficient", "coefficient", "double", "0.01", "its weight">
  ];
}

def LogRoutingPass : Pass<"oslo-log-routing", "::mlir::ModuleOp"> {
  let summary = "Add logged buffers for the drops and the load of experts";
  let description = [{
    Runs on a model, before `--oslo-segment`.
    Example: test/passes/experts/routing.mlir.
  }];
}
