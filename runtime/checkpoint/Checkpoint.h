//===- Checkpoint.h - Reading a checkpoint ----------------------*- C++ -*-===//
//
// Its tensors read as whole ones, whatever layout wrote them. Only the bytes
// that are asked for are read, and a read throws `Damage` if they are wrong.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_CHECKPOINT_CHECKPOINT_H
#define OSLO_RUNTIME_CHECKPOINT_CHECKPOINT_H

#include "runtime/checkpoint/Hold.h"
#include "runtime/checkpoint/Manifest.h"
#include "runtime/checkpoint/WholeTensor.h"

namespace oslo::runtime {

/// The state that is the moving average of a parameter.
inline constexpr const char *kAverageState = "average";

/// The contents of small files, by name.
using Files = std::map<std::string, std::string>;

struct Checkpoint {
  /// Reads the manifest alone. `hold` lasts as long as any of its tensors.
  explicit Checkpoint(const std::filesystem::path &folder,
                      const Hold &hold = nullptr);

  /// Throws `Damage` if a part is missing or cut off.
  void checkParts() const;
  /// One of `Manifest::files`.
  std::string readFile(const std::string &name) const;

  std::filesystem::path folder;
  Manifest manifest;
  /// Under the names that files use.
  WholeTensors model, adapter;
  /// By the name of the state, then by the program's name for the parameter.
  std::map<std::string, WholeTensors> states;
};

bool isCheckpoint(const std::filesystem::path &path);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CHECKPOINT_CHECKPOINT_H
