//===- RuntimeFlags.cpp - Flags that go on to a planned binary ------------===//

#include "tools/oslo/RuntimeFlags.h"

using namespace llvm;
using namespace oslo;

void oslo::addRuntimeFlags(Command &command,
                           ArrayRef<runtime::FlagGroup> groups,
                           std::vector<std::string> &words) {
  command.afterword += runtime::describeFlags(groups);
  for (const runtime::FlagGroup &group : groups)
    for (const runtime::Flag &flag : group.flags) {
      StringRef name = flag.name;
      if (auto own = std::ranges::find(command.flags, name, &Flag::name);
          own != command.flags.end()) {
        own->help = "";
        own->isInAfterword = true;
        continue;
      }
      auto passOn = [&words, name](StringRef value) {
        words.push_back((name + (value.empty() ? "" : "=") + value).str());
        return "";
      };
      command.flags.push_back({name, flag.valueName, passOn, "",
                               /*isInAfterword=*/!flag.help.empty()});
    }
}
