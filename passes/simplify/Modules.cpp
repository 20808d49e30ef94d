//===- Modules.cpp - The tree of a model's modules ------------------------===//

#include "passes/simplify/Modules.h"

#include "dialects/oslo/Source.h"

using namespace mlir;
using namespace oslo;

constexpr StringLiteral kSeparators = "./";

/// Empty for a module at the top.
static StringRef getParent(StringRef path) {
  size_t at = path.find_last_of(kSeparators);
  return at == StringRef::npos ? "" : path.take_front(at);
}

static StringRef getLastPart(StringRef path) {
  return path.substr(path.find_last_of(kSeparators) + 1);
}

/// "dense_3" gives "dense", and "layers.3" gives "layers.".
static StringRef dropNumber(StringRef path) {
  StringRef stem = path.rtrim("0123456789");
  return stem == path ? path : stem.rtrim('_');
}

Modules::Modules(ArrayRef<Operation *> ops) {
  llvm::StringMap<llvm::hash_code> hashes;
  for (Operation *op : ops) {
    for (StringRef path = Source(op).module; !path.empty();) {
      llvm::hash_code &hash = hashes.try_emplace(path, 0).first->second;
      hash =
          llvm::hash_combine(hash, op->getName(), op->getResult(0).getType());
      parents.insert(path = getParent(path));
    }
  }
  for (const auto &[path, hash] : hashes)
    ++countsOfKinds[kinds[path] = dropNumber(path).str() + "#" +
                                  std::to_string(size_t(hash))];
}

/// A number alone counts layers. One after a word does so only among equal
/// modules, such as "block_0" and "block_1", unlike a U-Net's "down1", "down2".
bool Modules::isRepeated(StringRef path) const {
  return dropNumber(getLastPart(path)).empty() ||
         countsOfKinds.lookup(kinds.lookup(path)) > 1;
}

std::string Modules::getName(StringRef path) const {
  StringRef layer = isLeaf(path) ? getParent(path) : path;
  while (!layer.empty() && !isRepeated(layer))
    layer = getParent(layer);
  StringRef rest = path.drop_front(layer.size()).ltrim(kSeparators);
  if (layer.empty() && isLeaf(path) && isRepeated(path))
    rest = dropNumber(rest).rtrim(kSeparators);
  // Within a layer too, a bare number says less than the kind of op does.
  if (dropNumber(rest).empty())
    return "";
  std::string name = rest.str();
  llvm::replace(name, '/', '.');
  return name;
}
