//===- Source.cpp - Where in the user's model an op comes from ------------===//

#include "dialects/oslo/Source.h"

using namespace mlir;
using namespace oslo;

Source::Source(Operation *op) {
  auto outer = op->getLoc()->findInstanceOf<NameLoc>();
  if (!outer)
    return;
  module = outer.getName().getValue();
  if (auto inner = dyn_cast<NameLoc>(outer.getChildLoc()))
    opName = inner.getName().getValue();
}

std::string oslo::describeSource(Operation *op) {
  Source source(op);
  std::string text =
      (source.opName.empty() ? op->getName().getStringRef() : source.opName)
          .str();
  if (!source.module.empty())
    return text + " in " + source.module.str();
  if (auto place = op->getLoc()->findInstanceOf<FileLineColLoc>())
    return text + " on line " + std::to_string(place.getLine());
  return text;
}
