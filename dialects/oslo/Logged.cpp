//===- Logged.cpp - Buffers that go to the log ----------------------------===//

#include "dialects/oslo/Logged.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace oslo;

constexpr Reduction kLogKinds[] = {Reduction::Sum, Reduction::Max};
/// What the trainer logs by itself.
constexpr StringLiteral kTakenKeys[] = {
    "step",       "loss",       "grad_norm",     "lr",         "step_s",
    "loss_scale", "good_steps", "skipped_steps", "peak_bytes", "host_bytes"};

static StringRef getAttrName(Reduction kind) {
  return kind == Reduction::Sum ? "oslo.log_sum" : "oslo.log_max";
}

std::optional<Logged> oslo::getLogged(Operation *parameter) {
  for (Reduction kind : kLogKinds)
    if (auto key = parameter->getAttrOfType<StringAttr>(getAttrName(kind)))
      return Logged{key, kind};
  return std::nullopt;
}

void oslo::setLogged(ParameterOp buffer, Logged logged) {
  buffer->setAttr(getAttrName(logged.kind),
                  StringAttr::get(buffer.getContext(), logged.key));
}

static bool isFreeKey(Attribute attribute) {
  auto key = dyn_cast<StringAttr>(attribute);
  return key && !key.empty() && !llvm::is_contained(kTakenKeys, key.strref()) &&
         llvm::all_of(key, [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

LogicalResult oslo::verifyLogged(ModelOp model) {
  llvm::StringMap<Reduction> kinds;
  for (ParameterOp parameter : model.getOps<ParameterOp>()) {
    for (Reduction kind : kLogKinds) {
      Attribute key = parameter->getAttr(getAttrName(kind));
      if (!key)
        continue;
      if (!parameter.isBuffer())
        return parameter.emitOpError("is logged, which only a buffer can be");
      if (!isFreeKey(key))
        return parameter.emitOpError()
               << "is logged as " << key << ", wanted a string of letters, "
               << "digits and '_' that the trainer does not log itself";
      if (kinds.try_emplace(cast<StringAttr>(key), kind).first->second != kind)
        return parameter.emitOpError()
               << "has the key " << key << " for both a sum and a maximum";
    }
  }
  return success();
}
