//===- ImportOptions.h - What every importer is told ------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_IMPORTOPTIONS_H
#define OSLO_TOOLS_IMPORT_IMPORTOPTIONS_H

#include "mlir/IR/Types.h"

#include <filesystem>

namespace oslo {

/// The shape flags. Model IR has its own shapes, and must agree with those that
/// are given.
struct ImportOptions {
  static constexpr int64_t kDefaultBatch = 8;

  std::optional<int64_t> batch, sequence;
  /// The type to compute in; `defaultElement` holds if it is null.
  mlir::Type element, defaultElement;
  /// Each is "key=value".
  std::vector<std::string> overrides;
  /// Tells which inputs exist, and how long a sequence is. May be empty.
  std::filesystem::path data;
  /// Of a config.json: "native", "export", or empty for the first that serves.
  std::string importer;
  /// Of a .pt2: whether to take the program that was exported in eval mode.
  bool inEvalMode = false;
  /// Of a traced graph: whether to leave it as it was translated, op by op.
  bool raw = false;
  /// Of StableHLO: a pattern of the arguments that are parameters, or empty.
  std::string parameters = {};
  /// Whether `data` is to predict from, and so may lack the labels.
  bool predicts = false;
  /// Above 0, `data` starts so many steps: it may hold prompts, which leave
  /// room for that many tokens, or an input for each step.
  int64_t rollout = 0;
  /// Of a config.json: whether the model takes labels and position_ids,
  /// whatever the data shows.
  bool packed = false;
};

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_IMPORTOPTIONS_H
