//===- Source.cpp - Where in the user's model an op comes from ------------===//

#include "dialects/oslo/Source.h"

using namespace mlir;
using namespace oslo;

Source::Source(Operation *op) {
  auto outer = op->getLoc()->findInstanceOf<NameLoc>();
  if (!outer)
    return;
  module = outer.getName().getValue();
  auto inner = dyn_cast<NameLoc>(outer.getChildLoc());
  if (!inner)
    return;
  opName = inner.getName().getValue();
  if (auto given = dyn_cast<NameLoc>(inner.getChildLoc()))
    givenName = given.getName().getValue();
}

void oslo::setGivenName(Operation *op, StringRef name) {
  Source source(op);
  Location loc = UnknownLoc::get(op->getContext());
  for (StringRef part : {name, source.opName, source.module})
    loc = NameLoc::get(StringAttr::get(op->getContext(), part), loc);
  op->setLoc(loc);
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
