//===- RawModel.h - A traced model while it is translated -------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_RAWMODEL_H
#define OSLO_TOOLS_IMPORT_RAWMODEL_H

#include "tools/import/ImportOptions.h"
#include "tools/import/arrays/Arrays.h"

namespace oslo {

/// Builds the body of one `oslo.model`, an op of the source at a time.
class RawModel : public ArrayBuilder {
public:
  RawModel(mlir::MLIRContext &context, llvm::StringRef name);

  mlir::ModuleOp getModule() { return *module; }
  ModelOp getModel() { return model; }

  /// Sets the location of the ops that follow.
  void enter(llvm::StringRef modulePath, llvm::StringRef sourceOp);

  Value input(llvm::StringRef name, Dims shape, mlir::Type element);
  /// An f32 parameter. Unless `setInitial` is called, `finish` chooses its
  /// distribution by how it is used.
  ParameterOp parameter(llvm::StringRef name, Dims shape);
  void setInitial(ParameterOp parameter, double mean, double deviation);

  /// `finish` drops it unless it has the samples first, is translated whole,
  /// and needs only the inputs and parameters that training does.
  void output(llvm::StringRef name, Value value);
  /// `why` names the way out too. The first reason stays.
  void refuseEvaluation(const llvm::Twine &why);

  /// Stands in for a result of the current op, which cannot be translated.
  /// `finish` reports all that matter to the model. `problem` follows the op's
  /// name, as in "is not supported", and is empty if an operand is to blame.
  Value standIn(mlir::RankedTensorType type, mlir::ValueRange operands,
                llvm::StringRef problem);

  /// Erases the ops that neither `loss`, an update nor an output depends on,
  /// but for inputs and parameters.
  void eraseDeadOps(Value loss);

  /// Ends the model with the scalar `loss`, verifies it, and simplifies it
  /// unless `options` say otherwise.
  llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
  finish(Value loss, int64_t batch, const ImportOptions &options);

private:
  void keepWhatEvaluates();
  void keepOutputsOfSamples();

  mlir::OwningOpRef<mlir::ModuleOp> module;
  ModelOp model;
  llvm::DenseSet<mlir::StringAttr> initialized;
};

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_RAWMODEL_H
