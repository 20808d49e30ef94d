//===- Groups.cpp - Each parameter's rate and decay -----------------------===//

#include "runtime/optim/Groups.h"

#include "runtime/optim/Hyperparameters.h"
#include "runtime/program/Mesh.h"
#include "runtime/support/Text.h"

#include <limits>
#include <set>
#include <utility>

namespace oslo::runtime {

using namespace program;

static bool isTrained(const Parameter &parameter) {
  return parameter.role == ParameterRole::Trained;
}

static bool matches(const GroupOption &option, const Parameter &parameter) {
  return option.matches(parameter.name) ||
         std::ranges::any_of(parameter.aliases, [&](const std::string &alias) {
           return option.matches(alias);
         });
}

static void checkMatch(const Program &program, const GroupOption &option) {
  std::vector<std::string> names;
  const Parameter *untrained = nullptr;
  for (const Parameter &parameter : program.parameters) {
    if (isTrained(parameter))
      names.push_back(parameter.name);
    if (!matches(option, parameter))
      continue;
    if (isTrained(parameter))
      return;
    untrained = &parameter;
  }
  std::string message =
      concat("--group '", option.pattern, "' matches no trained parameter");
  if (untrained)
    message += concat(", only such as '", untrained->name,
                      "', which the optimizer leaves alone");
  const char *separator = "; it must match whole parts of a name such as '";
  for (size_t index : std::set{size_t{0}, names.size() / 2, names.size() - 1})
    if (index < names.size())
      message += concat(std::exchange(separator, ", '"), names[index], "'");
  throw UsageError(message);
}

/// A group's rate follows the schedule, and so is a multiple of the run's.
static std::optional<double> getRateScale(const GroupOption &option,
                                          double peakRate) {
  if (!option.rate || *option.rate == 0)
    return option.rate ? option.rate : option.rateScale;
  if (*option.rate > peakRate * std::numeric_limits<float>::max())
    throw UsageError(concat(
        "--group '", option.pattern, "' has a rate, which is scheduled as a ",
        "multiple of --lr, but that is ", peakRate,
        "; raise --lr, and start with --group '.*:lr=0' to hold the others"));
  return *option.rate / peakRate;
}

static std::string describe(const ParameterGroup &group,
                            const OptimizerOptions &options, double peakRate) {
  constexpr size_t kLongest = 60;
  std::string title;
  for (size_t index : group.patterns) {
    const std::string &pattern = options.groups[index].pattern;
    title += concat(title.empty() ? "'" : " and '", pattern.substr(0, kLongest),
                    pattern.size() > kLongest ? "...'" : "'");
  }
  return concat(
      "  ", title.empty() ? "the rest" : title, ": lr ",
      group.rateScale * peakRate, ", weight decay ", group.weightDecay, "; ",
      group.elements, " elements in ", group.firstName,
      group.tensors > 1 ? concat(" and ", group.tensors - 1, " more") : "",
      "\n");
}

ParameterGroups::ParameterGroups(const Program &program,
                                 const OptimizerOptions &options,
                                 double peakRate) {
  options.checkFor(program);
  for (const GroupOption &option : options.groups)
    checkMatch(program, option);

  double usualDecay = Hyperparameters(program.optimizer, options).weightDecay;
  for (const Parameter &parameter : program.parameters) {
    groupOf.push_back(SIZE_MAX);
    if (!isTrained(parameter))
      continue;
    ParameterGroup own{{}, 1, usualDecay};
    own.firstName = parameter.name;
    for (const GroupOption &option : options.groups) {
      if (!matches(option, parameter))
        continue;
      own.patterns.push_back(&option - options.groups.data());
      own.rateScale = getRateScale(option, peakRate).value_or(own.rateScale);
      own.weightDecay = option.weightDecay.value_or(own.weightDecay);
    }
    auto group =
        std::ranges::find(groups, own.patterns, &ParameterGroup::patterns);
    if (group == groups.end())
      group = groups.insert(group, std::move(own));
    ++group->tensors;
    group->elements += numElements(parameter.storedShape);
    groupOf.back() = group - groups.begin();
  }

  lines = describeOptimizer(program, options) + "\n";
  if (!options.groups.empty())
    for (const ParameterGroup &group : groups)
      lines += describe(group, options, peakRate);
}

} // namespace oslo::runtime
