//===- Members.cpp - Parameters that stack several weights ----------------===//

#include "dialects/oslo/Members.h"

#include "mlir/IR/Operation.h"

using namespace mlir;
using namespace oslo;

SmallVector<Member> oslo::getMembers(Operation *parameter) {
  SmallVector<Member> members;
  if (auto all = parameter->getAttrOfType<ArrayAttr>(kMembersAttr))
    for (auto names : all.getAsRange<ArrayAttr>())
      members.push_back(
          {cast<StringAttr>(names[0]),
           llvm::to_vector(llvm::drop_begin(names.getAsRange<StringAttr>()))});
  return members;
}

static bool isListOfNames(Attribute attribute) {
  auto names = dyn_cast<ArrayAttr>(attribute);
  return names && !names.empty() &&
         llvm::all_of(names, llvm::IsaPred<StringAttr>);
}

LogicalResult oslo::verifyMembers(Operation *parameter, ArrayRef<int64_t> shape,
                                  ArrayRef<int64_t> stored) {
  if (Attribute origins = parameter->getAttr(kOriginsAttr);
      origins && !isListOfNames(origins) &&
      origins != ArrayAttr::get(parameter->getContext(), {}))
    return parameter->emitOpError()
           << "wanted an array of names as its " << kOriginsAttr;
  if (!parameter->hasAttr(kMembersAttr))
    return success();
  auto all = parameter->getAttrOfType<ArrayAttr>(kMembersAttr);
  if (!all || !llvm::all_of(all, isListOfNames))
    return parameter->emitOpError()
           << "wanted an array of names for each of its " << kMembersAttr;
  auto count = static_cast<int64_t>(all.size());
  if (shape.take_front() != ArrayRef(count) ||
      stored.take_front() != ArrayRef(count))
    return parameter->emitOpError()
           << "has " << count << " members, wanted as many along dimension 0 "
           << "of its type and of its stored shape";
  return success();
}
