//===- Panels.cpp - Products that take their operands in slices -----------===//

#include "passes/check/Panels.h"

#include "passes/check/Contents.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;

std::string Panel::str() const {
  return llvm::formatv("positions {0} to {1} of {2}", begin, end, extent);
}

FailureOr<Panel> oslo::joinPanels(Operation *op, Panel first, Panel second,
                                  bool appends) {
  if (!first || !second || first == second)
    return first ? first : second;
  if (!appends || first.extent != second.extent || first.end != second.begin)
    return LogicalResult(emitErrorIn(op)
                         << "takes panels that do not "
                         << (appends ? "follow each other" : "belong together")
                         << ": " << first.str() << ", and " << second.str());
  first.end = second.end;
  return first.end - first.begin == first.extent ? Panel() : first;
}

LogicalResult oslo::refusePanel(Operation *op, Panel panel, const Twine &use) {
  return emitErrorIn(op) << use << " what a looped product made of only "
                         << panel.str();
}
