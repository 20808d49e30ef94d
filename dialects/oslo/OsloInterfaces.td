//===- OsloInterfaces.td - What passes may ask of an op ----*- tablegen -*-===//

#ifndef OSLO_DIALECTS_OSLO_OSLOINTERFACES_TD
#define OSLO_DIALECTS_OSLO_OSLOINTERFACES_TD

include "mlir/IR/Interfaces.td"

class Oslo_Interface<string name> : OpInterface<name> {
  let cppNamespace = "::oslo";
}

def ShardableOp : Oslo_Interface<"ShardableOp"> {
  let description = [{
    An op that, run unchanged on shards of its operands, gives shards or partial
    values of its results.
  }];
  let methods = [
    InterfaceMethod<"Which factors the operands and results share.",
                    "::oslo::ShardingRule", "getShardingRule">,
    InterfaceMethod<[{
      Whether the op is linear in the marked operands taken together, so that
      partial sums of them give partial sums of its results.
    }], "bool", "isLinearIn", (ins "::llvm::ArrayRef<bool>":$marked)>
  ];
}

def DifferentiableOp : Oslo_Interface<"DifferentiableOp"> {
  let methods = [
    InterfaceMethod<[{
      Builds the gradient of each `wanted` operand from `grad`, that of the
      first result. A null value stands for zero.
    }], "::llvm::SmallVector<::mlir::Value>", "buildGradients",
        (ins "::oslo::TensorBuilder &":$b, "::mlir::Value":$grad,
             "::llvm::ArrayRef<bool>":$wanted)>
  ];
}

def ExpandableOp : Oslo_Interface<"ExpandableOp"> {
  let description = [{
    A composite op. It stays whole until its gradient is built, which knows more
    than the gradients of its parts would.
  }];
  let methods = [
    InterfaceMethod<"Builds the results from simpler ops.",
                    "::llvm::SmallVector<::mlir::Value>", "expand",
                    (ins "::oslo::TensorBuilder &":$b)>
  ];
}

def CostedOp : Oslo_Interface<"CostedOp"> {
  let methods = [
    InterfaceMethod<"The work at the op's present shapes, if it ran alone.",
                    "::oslo::OpCost", "getCost">
  ];
}

def ScatterOp : Oslo_Interface<"ScatterOp"> {
  let description = [{ An op that combines updates into the rows of a table. }];
  let methods = [
    InterfaceMethod<"How they combine.", "::oslo::Reduction", "getKind">,
    InterfaceMethod<"The rows to combine.", "::mlir::Value", "getUpdates">,
    InterfaceMethod<"Where each goes.", "::mlir::Value", "getPositions">,
    InterfaceMethod<"The table to start from, or null.", "::mlir::Value",
                    "getInto">,
    InterfaceMethod<"The dimension that positions run along.", "int64_t",
                    "getDim">,
    InterfaceMethod<"How many dimensions the table and the positions share.",
                    "int64_t", "getBatch">
  ];
}

#endif // OSLO_DIALECTS_OSLO_OSLOINTERFACES_TD
