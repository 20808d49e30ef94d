//===- Schema.h - Graphs and tensors from their JSON ------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_SCHEMA_H
#define OSLO_TOOLS_IMPORT_TORCH_SCHEMA_H

#include "tools/import/torch/Program.h"

#include "llvm/Support/JSON.h"

namespace oslo::torch {

/// A place in a JSON text. Reading what is absent, or of another type, gives an
/// empty value and notes the first such problem in a string that all places
/// share.
class Field {
public:
  Field(const llvm::json::Value &root, std::string &problem)
      : Field(&root, "the top", problem) {}

  Field operator[](llvm::StringRef member) const;
  bool exists() const { return value && !value->getAsNull(); }
  bool isText() const { return value && value->getAsString(); }
  llvm::StringRef getKey() const { return key; }

  int64_t integer() const;
  /// Of elements, and so small that a few can be added.
  int64_t count() const;
  double number() const;
  bool flag() const;
  llvm::StringRef text() const;
  /// An absent list or object is empty. Members are sorted by key.
  std::vector<Field> items() const;
  std::vector<Field> members() const;
  /// The one member of a union.
  Field choice() const;

  void complain(const llvm::Twine &wanted) const;

private:
  Field(const llvm::json::Value *value, llvm::StringRef key,
        std::string &problem)
      : value(value), key(key), problem(&problem) {}
  template <typename T>
  T expect(std::optional<T> found, const char *wanted) const;

  const llvm::json::Value *value;
  llvm::StringRef key;
  std::string *problem;
};

TensorInfo readTensorInfo(Field field);
Argument readArgument(Field field);
Graph readGraph(Field field);

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_SCHEMA_H
