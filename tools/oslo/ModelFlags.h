//===- ModelFlags.h - MODEL and the shape flags -----------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_MODELFLAGS_H
#define OSLO_TOOLS_OSLO_MODELFLAGS_H

#include "tools/oslo/Command.h"
#include "tools/oslo/GeneratedData.h"

namespace oslo {

/// An empty string is a flag that was not given.
struct ModelFlags {
  void addTo(Command &command);
  llvm::Error check() const;

  std::string model, data, dtype, mode, parameters;
  std::optional<int64_t> batch, sequence;
  std::vector<std::string> overrides;
  std::string importer;
  bool raw = false;

  std::string tokenizer;
  bool pack = false;
  std::optional<int64_t> targetSequence;
  std::optional<double> maskRate;

  std::optional<int64_t> experts, topK;
  std::optional<double> capacityFactor, balanceLoss;

  std::vector<std::string> freeze;
  std::optional<int64_t> loraRank;
  std::optional<double> loraAlpha, loraDropout;
  std::string loraTargets;

  /// The flags that were given, each as "--name=value".
  std::vector<std::string> words;

  /// Of `oslo predict`, as in `ImportOptions`.
  bool predicts = false;
  int64_t rollout = 0;

  // What a stored plan gives in place of `model`, `dtype` and `data`.
  std::string config, defaultDtype;
  std::vector<Column> columns;
};

/// The help's paragraph on MODEL.
std::string describeModels();

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_MODELFLAGS_H
