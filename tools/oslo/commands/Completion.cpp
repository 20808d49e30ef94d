//===- Completion.cpp - `oslo completion` ---------------------------------===//

#include "tools/oslo/CommandLine.h"

using namespace llvm;
using namespace oslo;

namespace {
struct CompletionCommand : Command {
  CompletionCommand();
  Error check() override;
  Error run() override;

  std::string shell;
};
} // namespace

CompletionCommand::CompletionCommand() {
  name = "completion";
  usage = "bash|zsh";
  summary = "Print a script that completes commands and flags in a shell";
  examples = {"source <(oslo completion bash)"};
  preface = "Load it in ~/.bashrc or ~/.zshrc.\n";
  operand = &shell;
  operandName = "shell";
}

Error CompletionCommand::check() {
  if (shell.empty())
    return lacks("shell");
  if (shell != "bash" && shell != "zsh")
    return wrongUsage("there is no completion for '" + shell +
                      "', wanted bash or zsh");
  return Error::success();
}

/// With no words to offer, the shell completes the names of files.
static void printCases(const Command &command, raw_ostream &out) {
  std::string names = "--config --help", takeValues = "--config";
  out << "  " << command.name << ")\n    case $previous in\n";
  for (const Flag &flag : command.flags) {
    if (flag.help.empty() && !flag.isInAfterword)
      continue;
    names += (" " + flag.name).str();
    if (flag.valueName.contains('|'))
      out << "    " << flag.name << ") words='"
          << join(split(flag.valueName, '|'), " ") << "' ;;\n";
    else if (flag.takesValue())
      takeValues += ("|" + flag.name).str();
  }
  out << "    " << takeValues << ") ;;\n    *) [[ $current == -* ]] && words='"
      << names << "' ;;\n    esac ;;\n";
}

Error CompletionCommand::run() {
  if (shell == "zsh")
    outs() << "autoload -Uz bashcompinit && bashcompinit\n";
  outs() << "_oslo() {\n"
            "  local current=${COMP_WORDS[COMP_CWORD]} "
            "previous=${COMP_WORDS[COMP_CWORD - 1]} words=\n"
            "  case ${COMP_WORDS[1]} in\n";
  std::string names = "--help --version";
  for (const std::unique_ptr<Command> &command : makeCommands()) {
    printCases(*command, outs());
    names += (" " + command->name).str();
  }
  outs() << "  esac\n  ((COMP_CWORD == 1)) && words='" << names << "'\n"
         << "  COMPREPLY=($(compgen -W \"$words\" -- \"$current\"))\n"
            "}\ncomplete -o default -F _oslo oslo\n";
  return Error::success();
}

std::unique_ptr<Command> oslo::makeCompletionCommand() {
  return std::make_unique<CompletionCommand>();
}
