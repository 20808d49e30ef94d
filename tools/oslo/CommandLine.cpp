//===- CommandLine.cpp - The words after `oslo` ---------------------------===//

#include "tools/oslo/CommandLine.h"

#include "runtime/Error.h"
#include "runtime/options/Config.h"
#include "runtime/options/FlagHelp.h"
#include "tools/oslo/ModelFlags.h"
#include "tools/support/Messages.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace oslo;

char StatusError::ID;

static constexpr std::unique_ptr<Command> (*kCommands[])() = {
    makeImportCommand,   makePlanCommand,       makeBuildCommand,
    makeTrainCommand,    makeEvaluateCommand,   makePredictCommand,
    makeTokenizeCommand, makeExportCommand,     makeReportCommand,
    makeRehearseCommand, makeCalibrateCommand,  makeSchemaCommand,
    makeDoctorCommand,   makeCompletionCommand,
};

SmallVector<std::unique_ptr<Command>> oslo::makeCommands() {
  return map_to_vector(kCommands, [](auto make) { return make(); });
}

//===----------------------------------------------------------------------===//
// Help
//===----------------------------------------------------------------------===//

constexpr StringLiteral kStatusHelp =
    "\nExit status: 0 done, 1 bad input or failure, 2 wrong usage, "
    "3 no plan fits.\n";

static std::string describeExamples(ArrayRef<StringRef> examples) {
  return "\nExamples:\n  " + join(examples, "\n  ") + "\n";
}

static std::string getHelp() {
  std::string help = "Oslo compiles a model into a program that trains it on "
                     "many devices.\n\nUsage: oslo COMMAND [MODEL] [flags]\n\n";
  for (const auto &command : makeCommands())
    help += formatv("  {0,-11}{1}\n", command->name, command->summary);
  return help + "\n" + describeModels() +
         "\n'oslo COMMAND --help' lists the flags, and 'oslo --version' gives "
         "the version.\n" +
         kStatusHelp.str() +
         describeExamples(
             {"oslo plan gpt2 --cluster h100:8 --batch 64",
              "oslo train gpt2/ --data tokens.npy --steps 200 --out run"});
}

static std::string getHelp(const Command &command) {
  auto setOff = [](const std::string &paragraph) {
    return paragraph.empty() ? "" : "\n" + paragraph;
  };
  std::string help =
      formatv("{0}.\n\nUsage: oslo {1} {2}\n{3}\nFlags:\n", command.summary,
              command.name, command.usage, setOff(command.preface));
  constexpr size_t kLabelWidth = 21;
  for (const Flag &flag : command.flags)
    help += runtime::describeFlag(flag.name, flag.valueName, flag.help,
                                  kLabelWidth);
  help += runtime::describeFlag(
      "--config", "FILE", "any of the flags, as a JSON object", kLabelWidth);
  return help + setOff(command.afterword) + kStatusHelp.str() +
         describeExamples(command.examples);
}

//===----------------------------------------------------------------------===//
// Parsing
//===----------------------------------------------------------------------===//

static std::string orSeeHelp(const std::string &suggestion, StringRef command) {
  if (!suggestion.empty())
    return suggestion;
  return formatv("; see 'oslo {0}{1}--help'", command,
                 command.empty() ? "" : " ");
}

static const Flag *findFlag(const Command &command, StringRef name) {
  auto flag = std::ranges::find(command.flags, name, &Flag::name);
  return flag == command.flags.end() ? nullptr : &*flag;
}

static Error unknownFlag(const Command &command, StringRef name) {
  SmallVector<StringRef> names;
  for (const Flag &flag : command.flags)
    names.push_back(flag.name);
  bool belongsElsewhere = any_of(
      kCommands, [&](auto make) { return findFlag(*make(), name) != nullptr; });
  return wrongUsage("'oslo " + command.name + "' has no flag " + name +
                    orSeeHelp(belongsElsewhere ? "" : suggestName(name, names),
                              command.name));
}

static Error storeFlag(const Flag &flag, StringRef value) {
  if (value.empty() && flag.takesValue())
    return wrongUsage(flag.name + " needs a value: " + flag.name + " " +
                      flag.valueName);
  bool isAllowed = !flag.valueName.contains('|') ||
                   is_contained(split(flag.valueName, '|'), value);
  StringRef wanted = isAllowed ? flag.store(value) : StringRef(flag.valueName);
  if (wanted.empty())
    return Error::success();
  return wrongUsage(flag.name + " needs " + wanted + ", but got '" + value +
                    "'");
}

/// Takes `word`, and its value from `rest` unless it follows an equals sign.
static Error parseFlag(Command &command, StringRef word,
                       ArrayRef<StringRef> &rest) {
  auto [name, value] = word.split('=');
  const Flag *flag = findFlag(command, name);
  if (!flag)
    return unknownFlag(command, name);
  bool takesNext = flag->takesValue() && !word.contains('=') && !rest.empty() &&
                   !rest.front().starts_with("--");
  return storeFlag(*flag, takesNext ? rest.consume_front() : value);
}

Error oslo::parseArguments(Command &command, ArrayRef<StringRef> words) {
  while (!words.empty()) {
    StringRef word = words.consume_front();
    if (word.starts_with("-")) {
      if (Error error = parseFlag(command, word, words))
        return error;
    } else if (!command.operand) {
      return wrongUsage("'oslo " + command.name +
                        "' takes only flags, but got '" + word + "'" +
                        orSeeHelp("", command.name));
    } else if (command.operand->empty()) {
      *command.operand = word;
    } else if (command.moreOperands) {
      command.moreOperands->push_back(word.str());
    } else {
      return wrongUsage("'" + word + "' would be a second " +
                        command.operandName + " after '" + *command.operand +
                        "'" + orSeeHelp("", command.name));
    }
  }
  return Error::success();
}

static Error parseWithConfig(Command &command, ArrayRef<StringRef> typed) {
  runtime::ConfigReader reader{.sections = command.configSections,
                               .takesModel = command.operandName == "model"};
  if (reader.sections.empty())
    reader.sections = {command.name};
  for (const Flag &flag : command.flags)
    (flag.takesValue() ? reader.flags : reader.switches).push_back(flag.name);
  std::vector<std::string> words(typed.begin(), typed.end());
  try {
    words = reader.expand(words);
  } catch (const runtime::UsageError &error) {
    return wrongUsage(error.what());
  } catch (const runtime::Error &error) {
    return createStringError(error.what());
  }
  if (Error error = parseArguments(command, to_vector_of<StringRef>(words)))
    return error;
  if (reader.takesModel && command.operand->empty())
    *command.operand = reader.model;
  return Error::success();
}

static bool asksForHelp(StringRef word) {
  return word == "--help" || word == "-h";
}

static Error reply(const std::string &text) {
  outs() << text;
  return Error::success();
}

static Error run(Command &command, ArrayRef<StringRef> words) {
  if (any_of(words, asksForHelp))
    return reply(getHelp(command));
  if (Error error = parseWithConfig(command, words))
    return error;
  if (Error error = command.check())
    return error;
  return command.run();
}

Error oslo::runCommandLine(ArrayRef<StringRef> words) {
  if (words.empty())
    return wrongUsage("no command was given" + orSeeHelp("", ""));
  StringRef first = words.consume_front();
  if (first == "--version")
    return reply("oslo " OSLO_VERSION "\n");
  if (first == "help" && !words.empty() && !asksForHelp(words.front()) &&
      words.front() != "help")
    return runCommandLine({words.front(), "--help"});
  if (asksForHelp(first) || first == "help")
    return reply(getHelp());

  SmallVector<StringRef> names;
  for (const auto &command : makeCommands()) {
    if (command->name == first)
      return run(*command, words);
    names.push_back(command->name);
  }
  return wrongUsage("'" + first + "' is no command" +
                    orSeeHelp(suggestName(first, names), ""));
}
