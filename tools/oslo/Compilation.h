//===- Compilation.h - One model's way through the passes -------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_COMPILATION_H
#define OSLO_TOOLS_OSLO_COMPILATION_H

#include "tools/import/dispatch/Import.h"
#include "tools/oslo/PlanFile.h"
#include "tools/oslo/PlanFlags.h"
#include "tools/oslo/TextData.h"

namespace oslo {

class Compilation {
public:
  /// Imports the model. A stored plan gives what `shape` leaves open, even the
  /// model. With no `planning` there is no cluster, and the model computes in
  /// the type of CPU ranks.
  static llvm::Expected<Compilation>
  start(const ModelFlags &shape, const std::optional<PlanFlags> &planning);

  /// With the first of `shapes` that the stored plan suits.
  static llvm::Expected<Compilation>
  startFromAny(llvm::ArrayRef<ModelFlags> shapes, const PlanFlags &planning);

  ModelSource &getSource() { return source; }
  const ModelFlags &getModelFlags() const { return shape; }
  const Cluster &getCluster() const { return cluster; }
  mlir::ModuleOp getModule() const { return *module; }
  /// The inputs, with their ranges.
  std::vector<Column> getColumns();
  /// With the sizes that it leaves to defaults. Empty unless the model was
  /// imported from a stored plan's config.
  llvm::json::Object getCompleteConfig();

  /// For text that fits the inputs.
  llvm::Expected<Tokenizer> makeTokenizer();

  void print(llvm::raw_ostream &stream);
  /// Before `plan`: the IR and every option that the program depends on.
  std::vector<std::string> describeInputs();
  /// Fails if the trainer would refuse the file.
  llvm::Error checkData(const std::filesystem::path &path);

  /// Leaves only the program of this name to be planned, unless a plan is
  /// given.
  llvm::Error dropTraining(llvm::StringRef entry);

  /// Gives the plan's JSON, even if it does not fit. It plans only once.
  llvm::Expected<std::string> plan();
  /// Without its `detail`.
  llvm::Expected<llvm::json::Object> planAsObject();
  /// A plan that Oslo wrote for the same IR, with this model's name and flags.
  std::string withSource(llvm::StringRef plan) const;
  /// After `plan`.
  llvm::Error emit(const std::string &output);

private:
  Compilation(ModelSource source, ModelFlags shape, PlanFlags flags);
  /// Takes `shape` as it is.
  static llvm::Expected<Compilation>
  open(const ModelFlags &shape, const std::optional<PlanFlags> &planning);
  llvm::Error readPlanFlags();
  llvm::Error describeText(ImportOptions &options);
  llvm::Error checkPacking();
  llvm::Error import();

  ModelSource source;
  ModelFlags shape;
  PlanFlags flags;
  Cluster cluster;
  std::string givenPlan, policyText, planText;
  std::unique_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_COMPILATION_H
