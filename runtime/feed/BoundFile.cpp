//===- BoundFile.cpp - How one data file supplies each input --------------===//

#include "runtime/feed/BoundFile.h"

#include "runtime/support/Shell.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <iomanip>

namespace oslo::runtime {
namespace {

using program::DType;
using program::Input;
using Origin = BoundFile::Origin;

constexpr const char *kTokens = "input_ids", *kLabels = "labels",
                     *kMask = "attention_mask", *kPositions = "position_ids";

/// Models compute something else when given one of these, so ignoring it would
/// train on the wrong loss. Other tensors, such as row ids, are passed over.
bool changesTheLoss(std::string_view name) {
  constexpr std::array kEndings{kMask,      kLabels,          kTokens,
                                kPositions, "token_type_ids", "inputs_embeds"};
  return std::ranges::any_of(
      kEndings, [&](const char *ending) { return name.ends_with(ending); });
}

class Binder {
public:
  Binder(BoundFile &file, const BindingRules &rules)
      : file(file), columns(file.header.columns), rules(rules),
        rebuild(file.header.kind == DataFile::Kind::Stream
                    ? "build again with this data"
                    : "rebuild with --data " + quoteForShell(rules.spec)) {}

  void bind() {
    file.bindings.resize(rules.inputs.size());
    bool isFlat = file.header.kind == DataFile::Kind::Tokens;
    bool isBare = columns.size() == 1 &&
                  (columns.contains("") || columns.contains(kTokens));
    bool derives = isBare && (isFlat || rules.derivesForRows) && find(kTokens);
    if (columns.contains(""))
      nameLoneArray(derives);
    for (const Input &input : rules.inputs)
      bindingOf(input) = derives ? derive(input) : takeColumn(input);
    for (const auto &[name, column] : columns)
      if (changesTheLoss(name) &&
          !(rules.ignoresLabels && name.ends_with(kLabels)) &&
          !std::ranges::count(rules.inputs, name, &Input::name) &&
          !std::ranges::count(rules.trainingInputs, name, &Input::name))
        fail(file.name(), " holds '", name,
             "', but this program was built to take only ", listNames(), "; ",
             rebuild);
    if (file.header.masking && find(kTokens) && find(kLabels))
      bindMasks();
    if (isFlat && file.splitsAtEos() && !rules.hasEosTokens)
      fail("this program packs documents, but neither ", file.name(),
           " nor the model's config tells where they end; add --eos-token ID");
  }

private:
  const Input *find(const char *name) const {
    auto found = std::ranges::find(rules.inputs, name, &Input::name);
    return found == rules.inputs.end() ? nullptr : &*found;
  }

  BoundFile::Binding &bindingOf(const Input &input) {
    return file.bindings[&input - rules.inputs.data()];
  }

  std::string listNames() const {
    std::string names;
    for (const Input &input : rules.inputs)
      names += (names.empty() ? "'" : ", '") + input.name + "'";
    return names;
  }

  void nameLoneArray(bool derives) {
    if (!derives && rules.inputs.size() != 1)
      fail(file.name(), " holds one array, but this program takes ",
           listNames(), "; give a .safetensors or a .npz with those, or ",
           rebuild);
    const Input &input = derives ? *find(kTokens) : rules.inputs[0];
    auto array = columns.extract("");
    array.key() = input.name;
    if (file.header.kind == DataFile::Kind::Tokens) {
      const std::vector<int64_t> &shape = input.sharding.shape;
      if (shape.size() != 2 || input.type != DType::I32)
        fail(file.name(), " holds tokens, but this program's '", input.name,
             "' is no row of integers; give arrays of its shape, ",
             formatShape(withoutRows(shape)));
      array.mapped().shape = {array.mapped().shape[0] / shape[1], shape[1]};
    }
    columns.insert(std::move(array));
  }

  BoundFile::Binding derive(const Input &input) {
    if (input.sharding.shape == find(kTokens)->sharding.shape &&
        (input.type == DType::I32 || input.type == DType::Bool)) {
      if (input.name == kMask)
        return {Origin::Ones};
      if (input.name == kPositions)
        return {Origin::Positions, kTokens};
      if (input.name == kLabels)
        return {find(kPositions) ? Origin::DocumentLabels : Origin::Stored,
                kTokens};
    }
    return takeColumn(input);
  }

  BoundFile::Binding takeColumn(const Input &input) {
    auto found = columns.find(input.name);
    if (found == columns.end())
      fail(file.name(), " has no '", input.name,
           "', which this program takes; add it, or ", rebuild);
    const Column &column = found->second;
    std::vector<int64_t> shape = withoutRows(input.sharding.shape);
    if (withoutRows(column.shape) != shape)
      fail("rows of '", input.name, "' in ", file.name(), " have shape ",
           formatShape(withoutRows(column.shape)),
           ", but this program was built for ", formatShape(shape),
           "; reshape the data, or build for its shape");
    bool wantsIntegers = input.type == DType::I32 || input.type == DType::Bool;
    if (wantsIntegers != isInteger(column.type))
      fail("'", input.name, "' in ", file.name(), " holds ",
           wantsIntegers ? "floats" : "integers", ", but this program takes ",
           wantsIntegers ? "integers" : "floats");
    return {Origin::Stored, input.name};
  }

  void bindMasks() {
    const Input &tokens = *find(kTokens), &labels = *find(kLabels);
    if (tokens.sharding.shape != labels.sharding.shape ||
        tokens.type != DType::I32 || labels.type != DType::I32)
      fail(file.name(), " asks for masks, which need an integer label for each "
                        "token; drop mask_token from its metadata");
    const Masking &masking = *file.header.masking;
    if (int64_t most = std::max(masking.token, masking.vocabulary - 1);
        most >= tokens.limit.value_or(INT64_MAX))
      fail(file.name(), " masks with tokens up to ", most,
           ", but the model has only ", *tokens.limit,
           "; tokenize it with this model");
    bindingOf(tokens) = {Origin::MaskedTokens, kTokens};
    bindingOf(labels) = {Origin::MaskedLabels, kLabels};
  }

  BoundFile &file;
  std::map<std::string, Column> &columns;
  const BindingRules &rules;
  std::string rebuild;
};

} // namespace

BoundFile::BoundFile(DataFile file, const BindingRules &rules)
    : header(std::move(file)) {
  Binder(*this, rules).bind();
  rows = header.length();
}

void BoundFile::stampFiles(uint64_t sampleBytes) {
  // The header is left out: safetensors writes its metadata in any order.
  uint64_t start = UINT64_MAX;
  for (const auto &[name, column] : header.columns)
    start = std::min(start,
                     column.deflated ? column.deflated->offset : column.offset);
  stamp = {header.path, start, sampleBytes};
  if (header.index)
    indexStamp = {header.index->path, /*start=*/0, sampleBytes};
}

bool BoundFile::splitsAtEos() const {
  return !header.index &&
         std::ranges::count(bindings, Origin::Positions, &Binding::origin) > 0;
}

std::string BoundFile::name() const {
  return header.kind == DataFile::Kind::Stream ? "the streamed data"
                                               : concat(header.path);
}

} // namespace oslo::runtime
