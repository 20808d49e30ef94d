//===- CommandLine.cpp - The words after `oslo` ---------------------------===//

#include "tools/oslo/CommandLine.h"

#include "runtime/train/FitOptions.h"
#include "tools/import/BuiltInShapes.h"
#include "tools/import/Messages.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace oslo;

char StatusError::ID;

//===----------------------------------------------------------------------===//
// Commands and flags
//===----------------------------------------------------------------------===//

namespace {

struct CommandInfo {
  StringLiteral name, usage, summary;
};

/// In the order of `Command`.
constexpr CommandInfo kCommands[] = {
    {"import", "MODEL [flags] [-o model.mlir]", "Write a model as IR"},
    {"plan", "MODEL [flags]", "Find the fastest plan that fits, and report it"},
    {"build", "MODEL [flags] -o trainer",
     "Plan, and compile a binary that trains the model"},
    {"train", "MODEL --data FILE [flags]",
     "Build, or take the binary from the cache, and run it"},
};

/// Bit `i` stands for `Command(i)`.
enum CommandSet : uint8_t {
  Importing = 1,
  Building = 4,
  Compiling = 12,
  Planning = 14,
  Always = 15,
};

/// Stores a value, and gives what was wanted if it is no good.
using Store = StringRef (*)(CommandLine &, StringRef);

template <std::string CommandLine::*Field>
StringRef storeText(CommandLine &line, StringRef value) {
  line.*Field = value;
  return "";
}

template <std::optional<int64_t> CommandLine::*Field>
StringRef storeSize(CommandLine &line, StringRef value) {
  int32_t size = 0;
  if (!to_integer(value, size, /*Base=*/10) || size < 1)
    return "a whole number from 1 to 2147483647";
  line.*Field = size;
  return "";
}

StringRef storeLoraTargets(CommandLine &line, StringRef value) {
  line.loraTargets += (line.loraTargets.empty() ? "" : "|") + value.str();
  return "";
}

template <std::optional<double> CommandLine::*Field>
StringRef storePositive(CommandLine &line, StringRef value) {
  double &number = (line.*Field).emplace();
  return to_float(value, number) && number > 0 && std::isfinite(number)
             ? ""
             : "a finite number above 0";
}

StringRef storeLoraDropout(CommandLine &line, StringRef value) {
  double &rate = line.loraDropout.emplace();
  return to_float(value, rate) && rate >= 0 && rate < 1
             ? ""
             : "a rate from 0 to below 1";
}

template <bool CommandLine::*Field>
StringRef storeSwitch(CommandLine &line, StringRef value) {
  line.*Field = true;
  return value.empty() ? "" : "no value";
}

StringRef storeOverride(CommandLine &line, StringRef value) {
  line.overrides.push_back(value.str());
  return value.contains('=') && !value.starts_with("=") ? "" : "KEY=VALUE";
}

template <std::vector<std::string> CommandLine::*Field>
StringRef storePattern(CommandLine &line, StringRef value) {
  (line.*Field).push_back(value.str());
  return "";
}

StringRef storeCuts(CommandLine &line, StringRef value) {
  for (StringRef cut : split(value, ','))
    line.cuts.push_back(cut.str());
  return "";
}

StringRef storePins(CommandLine &line, StringRef value) {
  line.pins += (line.pins.empty() ? "" : ",") + value.str();
  return "";
}

struct Flag {
  /// A `valueName` such as "a|b" lists all that is allowed, and an empty
  /// one makes a switch.
  StringLiteral name, valueName;
  CommandSet commands;
  Store store;
  StringLiteral help;

  bool takesValue() const { return !valueName.empty(); }
  bool belongsTo(Command command) const {
    return commands >> static_cast<unsigned>(command) & 1;
  }
};

constexpr Flag kFlags[] = {
    {"--batch", "N", Always, storeSize<&CommandLine::batch>,
     "samples per step, over all ranks (default: 8,\n"
     "or the size of a traced model's example)"},
    {"--seq", "N", Always, storeSize<&CommandLine::sequence>,
     "tokens per sample (default: the data's row length,\n"
     "else the model's limit up to 2048)"},
    {"--dtype", "f32|bf16|f16", Always, storeText<&CommandLine::dtype>,
     "the type to compute in (default: bf16 on GPUs, else f32)"},
    {"--set", "KEY=VALUE", Always, storeOverride,
     "override a key of config.json; may be repeated"},
    {"--importer", "native|export", Always, storeText<&CommandLine::importer>,
     "read a config.json without Python, or through\n"
     "transformers (default: native where that serves)"},
    {"--data", "FILE", Always, storeText<&CommandLine::data>,
     ".npy or .safetensors; tells which inputs exist"},
    {"--mode", "train|eval", Always, storeText<&CommandLine::mode>,
     "which graph of a .pt2 to take (default: train)"},
    {"--parameters", "REGEX", Always, storeText<&CommandLine::parameters>,
     "which arguments of StableHLO to train (default: the first)"},
    {"--raw", "", Importing, storeSwitch<&CommandLine::raw>,
     "leave a traced graph as it was translated, op by op"},
    {"--save-weights", "FILE", Importing,
     storeText<&CommandLine::weightsOutput>,
     "write the weights of a .pt2 as safetensors"},
    {"--experts", "N", Always, storeSize<&CommandLine::experts>,
     "turn each MLP into N experts that start as its copies"},
    {"--top-k", "K", Always, storeSize<&CommandLine::topK>,
     "how many of those each token goes to (default: 2)"},
    {"--capacity-factor", "F", Always,
     storePositive<&CommandLine::capacityFactor>,
     "drop the tokens of a sequence beyond F times an\n"
     "expert's even share (default: drop none)"},
    {"--balance-loss", "X", Always, storePositive<&CommandLine::balanceLoss>,
     "add X times the loss that spreads tokens over experts"},
    {"--freeze", "PATTERN", Always, storePattern<&CommandLine::freeze>,
     "do not train the parameters in whose name this regular\n"
     "expression matches whole parts; may be repeated"},
    {"--lora", "RANK", Always, storeSize<&CommandLine::loraRank>,
     "train low-rank adapters, and freeze all else"},
    {"--lora-targets", "REGEX", Always, storeLoraTargets,
     "the modules to adapt, matched and repeated as --freeze\n"
     "(default: every linear layer but the last)"},
    {"--lora-alpha", "X", Always, storePositive<&CommandLine::loraAlpha>,
     "scale adapters by X / RANK (default: RANK)"},
    {"--lora-dropout", "RATE", Always, storeLoraDropout,
     "dropout on each adapter's input (default: 0)"},
    {"--cluster", "CLUSTER", Planning, storeText<&CommandLine::cluster>,
     "local (default), local:N for N CPU ranks, a preset\n"
     "such as h100:64, or a JSON file"},
    {"--memory", "SIZE", Planning, storeText<&CommandLine::memory>,
     "each device's budget, such as 70GiB (default: all)"},
    {"--host-memory", "SIZE", Planning, storeText<&CommandLine::hostMemory>,
     "each device's budget on its host (default: its share)"},
    {"--cut", "NAME,...", Planning, storeCuts,
     "start a pipeline stage there; may be repeated"},
    {"--keep", "PATTERN", Planning, storePattern<&CommandLine::keep>,
     "keep on the device the activations whose whole name\n"
     "matches this regular expression; may be repeated"},
    {"--swap", "PATTERN", Planning, storePattern<&CommandLine::swap>,
     "likewise, but on the host; --keep comes first"},
    {"--recompute", "PATTERN", Planning, storePattern<&CommandLine::recompute>,
     "do not keep them; --keep and --swap come first"},
    {"--policy", "FILE", Planning, storeText<&CommandLine::policyFile>,
     "such patterns, and pins, for each type of device"},
    {"--pin", "KEY=VALUE,...", Planning, storePins,
     "fix part of the plan: sp = 0|1; zero = 0|1|2|3;\n"
     "dp, tp, pp, cp, ep, d, h, w, microbatch, chunks = N;\n"
     "cp_mode = ring|heads;\n"
     "tp_mode = 1d|2d|2.5d|3d; tp_depth = N;\n"
     "schedule = gpipe|1f1b|interleaved|zero-bubble|v;\n"
     "remat = none|selective|full|auto;\n"
     "swap = none|activations|optimizer|state|all|auto;\n"
     "attention = fused|unfused"},
    {"--ghost-batch", "", Planning, storeSwitch<&CommandLine::ghostBatch>,
     "allow micro-batches across batch norm and the like,\n"
     "each with its own statistics"},
    {"--optimizer", "adamw|sgd", Planning, storeText<&CommandLine::optimizer>,
     "(default: adamw)"},
    {"--plan", "FILE", Compiling, storeText<&CommandLine::planFile>,
     "take the plan that --json wrote, in place of a search"},
    {"--poison", "", Compiling, storeSwitch<&CommandLine::poison>,
     "for testing Oslo: fill dead device memory with NaN"},
    {"--json", "FILE", Planning, storeText<&CommandLine::json>,
     "write the plan as JSON"},
    {"--list-activations", "", Planning,
     storeSwitch<&CommandLine::listsActivations>,
     "add their names, sizes, costs and fates to the report"},
    {"-o", "FILE", Importing, storeText<&CommandLine::output>,
     "where the IR goes (default: the standard output)"},
    {"-o", "FILE", Building, storeText<&CommandLine::output>,
     "where the binary goes (required)"},
};

} // namespace

static const CommandInfo &getInfo(Command command) {
  return kCommands[static_cast<unsigned>(command)];
}

static auto getFlags(Command command) {
  return make_filter_range(
      kFlags, [command](const Flag &flag) { return flag.belongsTo(command); });
}

//===----------------------------------------------------------------------===//
// Help
//===----------------------------------------------------------------------===//

static std::string describeModels() {
  return formatv(R"(
MODEL is a Hugging Face folder, hub name or config.json of a transformers
model, a .pt2 from torch.export, a .mlir, or
a built-in shape: {0}.
)",
                 listBuiltInShapes());
}

constexpr StringLiteral kStatusHelp =
    "\nExit status: 0 done, 1 bad input or failure, 2 wrong usage, "
    "3 no plan fits.\n";

static std::string getHelp() {
  std::string help = "Oslo compiles a model into a program that trains it on "
                     "many devices.\n\nUsage: oslo COMMAND MODEL [flags]\n\n";
  for (const CommandInfo &command : kCommands)
    help += formatv("  {0,-8}{1}\n", command.name, command.summary);
  return help + describeModels() +
         "\n'oslo COMMAND --help' lists the flags, and 'oslo --version' gives "
         "the version.\n" +
         kStatusHelp.str();
}

static std::string getHelp(Command command) {
  const CommandInfo &info = getInfo(command);
  std::string help =
      formatv("{0}.\n\nUsage: oslo {1} {2}\n{3}\nFlags:\n", info.summary,
              info.name, info.usage, describeModels());
  for (const Flag &flag : getFlags(command)) {
    if (command == Command::Train && runtime::fitFlagTakesValue(flag.name))
      continue;
    std::string label = (flag.name + " " + flag.valueName).str();
    for (StringRef text : split(flag.help, '\n'))
      help += formatv("  {0,-21} {1}\n", std::exchange(label, ""), text);
  }
  if (command == Command::Train)
    help += "\nFit flags, where --weights defaults to MODEL's own:\n" +
            runtime::fitFlagsHelp();
  return help + kStatusHelp.str();
}

//===----------------------------------------------------------------------===//
// Parsing
//===----------------------------------------------------------------------===//

static Error wrongUsage(const Twine &message) {
  return make_error<StatusError>(ExitStatus::WrongUsage, message);
}

static std::string orSeeHelp(const std::string &suggestion, StringRef command) {
  if (!suggestion.empty())
    return suggestion;
  return formatv("; see 'oslo {0}{1}--help'", command,
                 command.empty() ? "" : " ");
}

static Error unknownFlag(Command command, StringRef name) {
  SmallVector<StringRef> names;
  for (const Flag &flag : getFlags(command))
    names.push_back(flag.name);
  std::string fitHelp =
      command == Command::Train ? runtime::fitFlagsHelp() : "";
  for (StringRef helpLine : split(fitHelp, '\n'))
    names.push_back(getToken(helpLine).first);
  bool belongsElsewhere =
      runtime::fitFlagTakesValue(name) ||
      any_of(kFlags, [&](const Flag &flag) { return flag.name == name; });
  StringRef commandName = getInfo(command).name;
  return wrongUsage(
      "'oslo " + commandName + "' has no flag " + name +
      orSeeHelp(belongsElsewhere ? "" : suggestName(name, names), commandName));
}

static Error storeFlag(CommandLine &line, const Flag &flag, StringRef value) {
  if (value.empty() && flag.takesValue())
    return wrongUsage(flag.name + " needs a value: " + flag.name + " " +
                      flag.valueName);
  bool isAllowed = !flag.valueName.contains('|') ||
                   is_contained(split(flag.valueName, '|'), value);
  StringRef wanted =
      isAllowed ? flag.store(line, value) : StringRef(flag.valueName);
  if (wanted.empty())
    return Error::success();
  return wrongUsage(flag.name + " needs " + wanted + ", but got '" + value +
                    "'");
}

/// Takes `word`, and its value from `rest` unless it follows an equals sign.
static Error parseFlag(CommandLine &line, StringRef word,
                       ArrayRef<StringRef> &rest) {
  auto [name, value] = word.split('=');
  bool mayTakeNext =
      !word.contains('=') && !rest.empty() && !rest.front().starts_with("--");
  for (const Flag &flag : getFlags(line.command))
    if (flag.name == name)
      return storeFlag(line, flag,
                       mayTakeNext && flag.takesValue() ? rest.consume_front()
                                                        : value);

  std::optional<bool> takesValue = runtime::fitFlagTakesValue(name);
  if (line.command != Command::Train || !takesValue)
    return unknownFlag(line.command, name);
  line.fitWords.push_back(word.str());
  if (*takesValue && mayTakeNext)
    line.fitWords.push_back(rest.consume_front().str());
  return Error::success();
}

static Error checkComplete(CommandLine &line) {
  const CommandInfo &info = getInfo(line.command);
  auto lacks = [&](StringRef what) {
    return wrongUsage(formatv("no {0} was given; usage: oslo {1} {2}", what,
                              info.name, info.usage));
  };
  if (line.model.empty())
    return lacks("model");
  if (line.command == Command::Build && line.output.empty())
    return lacks("output");
  if (line.topK && !line.experts)
    return wrongUsage(
        "--top-k describes new experts; add --experts N, or for a "
        "model that has some, use --set num_experts_per_tok=K");
  if (line.experts && line.loraRank)
    return wrongUsage("--lora would freeze the experts and the new routers of "
                      "--experts; drop one of them");
  if (!line.loraRank &&
      (line.loraAlpha || line.loraDropout || !line.loraTargets.empty()))
    return wrongUsage("--lora-targets, --lora-alpha and --lora-dropout "
                      "describe adapters; add --lora RANK");
  if (!line.planFile.empty() &&
      !(line.cluster + line.memory + line.pins + line.optimizer).empty())
    return wrongUsage("--plan fixes the cluster, the budget, the layout and "
                      "the optimizer; drop --cluster, --memory, --pin and "
                      "--optimizer");
  bool hasLists = !(line.cuts.empty() && line.keep.empty() &&
                    line.swap.empty() && line.recompute.empty());
  if (!line.planFile.empty() &&
      (hasLists || !(line.hostMemory + line.policyFile).empty()))
    return wrongUsage(
        "--plan fixes the host's budget, the cuts and the policies; drop "
        "--host-memory, --cut, --keep, --swap, --recompute and --policy");
  if (!line.planFile.empty() && line.ghostBatch)
    return wrongUsage(
        "--plan says whether there are ghost batches; drop --ghost-batch");
  if (line.command != Command::Train)
    return Error::success();
  if (line.data.empty())
    return lacks("training data");
  line.fitWords.push_back("--data=" + line.data);
  if (Error error =
          catchRuntimeError([&] { runtime::parseFitOptions(line.fitWords); }))
    return wrongUsage(toString(std::move(error)));
  return Error::success();
}

static Error parseArguments(CommandLine &line, ArrayRef<StringRef> words) {
  while (!words.empty()) {
    StringRef word = words.consume_front();
    if (word.starts_with("-")) {
      if (Error error = parseFlag(line, word, words))
        return error;
    } else if (line.model.empty()) {
      line.model = word;
    } else {
      return wrongUsage("'" + word + "' would be a second model after '" +
                        line.model + "'" +
                        orSeeHelp("", getInfo(line.command).name));
    }
  }
  return checkComplete(line);
}

static bool asksForHelp(StringRef word) {
  return word == "--help" || word == "-h";
}

Expected<CommandLine> oslo::parseCommandLine(ArrayRef<StringRef> words) {
  if (words.empty())
    return wrongUsage("no command was given" + orSeeHelp("", ""));
  CommandLine line;
  StringRef first = words.consume_front();
  if (asksForHelp(first) || first == "help" || first == "--version") {
    line.reply = first == "--version" ? "oslo " OSLO_VERSION "\n" : getHelp();
    return line;
  }

  auto names =
      map_to_vector(kCommands, [](const CommandInfo &info) -> StringRef {
        return info.name;
      });
  const StringRef *name = find(names, first);
  if (name == names.end())
    return wrongUsage("'" + first + "' is no command" +
                      orSeeHelp(suggestName(first, names), ""));
  line.command = static_cast<Command>(name - names.begin());
  if (any_of(words, asksForHelp))
    line.reply = getHelp(line.command);
  else if (Error error = parseArguments(line, words))
    return error;
  return line;
}
