//===- Trained.h - What a run has trained -----------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_EXPORT_TRAINED_H
#define OSLO_TOOLS_OSLO_EXPORT_TRAINED_H

#include "runtime/checkpoint/ModelFolder.h"

namespace oslo {

/// No tensor is read before it is asked for. Failures throw `runtime::Error`.
struct Trained {
  /// `path` is a checkpoint, a run's folder or a model's. Of a run, the newest
  /// checkpoint counts if it has any.
  static Trained open(const std::filesystem::path &path, bool takesAverage);

  /// Takes the model from elsewhere, and the files that it lacks.
  void setBase(const std::filesystem::path &path);

  /// For people.
  std::string source;
  runtime::WholeTensors model, adapter;
  runtime::Files tokenizer;
  std::optional<std::string> config, adapterConfig;
};

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_EXPORT_TRAINED_H
