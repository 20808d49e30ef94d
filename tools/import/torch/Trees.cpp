//===- Trees.cpp - Names for the leaves of nested arguments ---------------===//

#include "tools/import/torch/Trees.h"

#include "passes/plan/text/JsonText.h"
#include "tools/import/torch/Archive.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo::torch;

/// Trees, and their nodes' contexts, are JSON within a JSON string. Gives null
/// for what is not.
static json::Value parseText(StringRef text) {
  return expectedToOptional(oslo::parseJsonText(text)).value_or(nullptr);
}

namespace {
class LeafNames {
public:
  explicit LeafNames(Field module)
      : namedTuples(module["treespec_namedtuple_fields"]) {}

  void add(Field tree, const std::string &path) {
    if (!tree["type"].exists())
      names.push_back(path);
    std::vector<Field> children = tree["children_spec"].items();
    for (auto [child, key] :
         llvm::zip(children, getKeys(tree, children.size())))
      add(child, path.empty() ? key : path + "." + key);
  }

  std::vector<std::string> names;

private:
  std::vector<std::string> getKeys(Field tree, size_t count) const;

  Field namedTuples;
};
} // namespace

/// The keys of a dict or the fields of a class, else positions.
std::vector<std::string> LeafNames::getKeys(Field tree, size_t count) const {
  std::vector<std::string> keys;
  StringRef context = tree["context"].isText() ? tree["context"].text() : "";
  for (Field name : namedTuples[context]["field_names"].items())
    keys.push_back(name.text().str());
  json::Value parsed = parseText(context);
  const json::Array *list = parsed.getAsArray();
  // A dataclass lists its fields, and then those that are None.
  if (list && !list->empty() && list->front().getAsArray())
    list = list->front().getAsArray();
  if (list)
    for (const json::Value &key : *list)
      keys.push_back(key.getAsString() ? key.getAsString()->str()
                                       : formatv("{0}", key).str());
  if (keys.size() == count)
    return keys;
  keys.clear();
  while (keys.size() < count)
    keys.push_back(std::to_string(keys.size()));
  return keys;
}

static Field getSignature(Field module) {
  std::vector<Field> calls = module["module_call_graph"].items();
  return (calls.empty() ? module["module_call_graph"] : calls[0])["signature"];
}

/// A tree's text holds a version, and then its root.
static std::vector<std::string>
nameLeaves(Field module, StringRef key,
           function_ref<void(LeafNames &, Field)> addRoot) {
  Field text = getSignature(module)[key];
  json::Value json = parseText(text.text());
  std::string problem;
  std::vector<Field> parts = Field(json, problem).items();
  LeafNames leaves(module);
  if (parts.size() == 2)
    addRoot(leaves, parts[1]);
  if (parts.size() != 2 || !problem.empty())
    text.complain("a tree");
  return leaves.names;
}

static bool isDict(Field tree) {
  return tree["type"].exists() &&
         tree["type"].text().ends_with_insensitive("dict");
}

std::vector<std::string> oslo::torch::nameInputs(Field module) {
  std::vector<Field> names = getSignature(module)["forward_arg_names"].items();
  return nameLeaves(module, "in_spec", [&](LeafNames &leaves, Field root) {
    // The root holds the positional arguments, and then the keywords.
    std::vector<Field> arguments;
    for (Field group : root["children_spec"].items())
      append_range(arguments, group["children_spec"].items());
    if (arguments.size() == 1 && isDict(arguments[0]))
      return leaves.add(arguments[0], "");
    for (auto [index, argument] : enumerate(arguments))
      leaves.add(argument, index < names.size() ? names[index].text().str()
                                                : std::to_string(index));
  });
}

std::vector<std::string> oslo::torch::nameOutputs(Field module) {
  return nameLeaves(module, "out_spec", [](LeafNames &leaves, Field root) {
    leaves.add(root, "");
  });
}
