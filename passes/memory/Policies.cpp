//===- Policies.cpp - What a user wants of activations --------------------===//

#include "passes/memory/Policies.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace oslo;

static std::string getAttrName(Policy policy) {
  return "oslo." + stringifyPolicy(policy).str();
}

Policies Policies::readFrom(ModelOp model) {
  Policies policies;
  for (Policy policy : kPolicies)
    if (auto list = model->getAttrOfType<ArrayAttr>(getAttrName(policy)))
      for (Attribute item : list)
        if (auto pattern = dyn_cast<StringAttr>(item))
          policies.add(policy, pattern.str());
  return policies;
}

void Policies::attachTo(ModelOp model) const {
  Builder b(model.getContext());
  for (Policy policy : kPolicies) {
    auto list = llvm::to_vector_of<StringRef>(getPatterns(policy));
    if (list.empty())
      model->removeAttr(getAttrName(policy));
    else
      model->setAttr(getAttrName(policy), b.getStrArrayAttr(list));
  }
}

/// The matcher unrolls counts such as {2,5}, and nested ones multiply.
static double multiplyCounts(StringRef pattern) {
  double product = 1;
  for (StringRef rest : llvm::drop_begin(llvm::split(pattern, '{'))) {
    uint64_t largest = 1;
    for (StringRef digits : llvm::split(rest.split('}').first, ','))
      if (uint64_t count = 0; llvm::to_integer(digits, count, /*Base=*/10))
        largest = std::max(largest, count);
    product *= double(largest);
  }
  return product;
}

llvm::Expected<llvm::Regex>
oslo::compilePattern(StringRef pattern, llvm::Regex::RegexFlags flags) {
  auto refuse = [&](const Twine &why) {
    return llvm::createStringError("'" + pattern +
                                   "' is no regular expression: " + why);
  };
  constexpr int kMaxRepeats = 10000;
  if (!llvm::json::isUTF8(pattern))
    return refuse("it is not UTF-8");
  if (multiplyCounts(pattern) > kMaxRepeats)
    return refuse("its counts multiply to more than " + Twine(kMaxRepeats));
  // POSIX would take Perl's \w for a w.
  for (size_t at = pattern.find('\\'); at < pattern.size() - 1;
       at = pattern.find('\\', at + 2))
    if (llvm::isAlnum(pattern[at + 1]))
      return refuse("POSIX has no " + pattern.substr(at, 2) +
                    "; list the characters, as in [a-z_0-9]");
  if (std::string why; !llvm::Regex(pattern).isValid(why))
    return refuse(why +
                  (pattern.starts_with("*") ? "; write .* for any text" : ""));
  return llvm::Regex(("^(" + pattern + ")$").str(), flags);
}
