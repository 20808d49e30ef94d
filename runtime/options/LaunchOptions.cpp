//===- LaunchOptions.cpp - Where ranks run, and how they meet -------------===//

#include "runtime/options/LaunchOptions.h"

#include "runtime/support/Shell.h"

#include <cstdlib>

namespace oslo::runtime {

static std::pair<std::string, std::string> readVariable(FlagValue value) {
  size_t equals = value.text.find('=');
  std::string name(value.text.substr(0, equals));
  const char *own = std::getenv(name.c_str());
  if (name.empty() || (equals == std::string_view::npos && !own))
    value.reject("NAME=VALUE, or the name of a variable that is set");
  return {name, equals == std::string_view::npos
                    ? own
                    : std::string(value.text.substr(equals + 1))};
}

static std::vector<std::string> readCommand(FlagValue value) {
  std::optional<std::vector<std::string>> words = splitIntoWords(value.text);
  if (!words || words->empty())
    value.reject(words ? "a command" : "a command whose quotes are closed");
  return *words;
}

FlagGroup LaunchOptions::flags() {
  std::vector<Flag> flags{
      {"--timeout", "TIME",
       "end the run if a rank stalls this long (default: 10m)",
       [this](FlagValue v) {
         timeoutSeconds = v.seconds();
         if (timeoutSeconds < 1)
           v.reject("a second or more");
       }},
      {"--hostfile", "FILE", "start the ranks on these hosts, through ssh",
       [this](FlagValue v) { hostfile = v.path(); }},
      {"--ranks-per-host", "N",
       "for hosts without slots=N (default: equal shares)",
       [this](FlagValue v) { ranksPerHost = v.integer(1); }},
      {"--ssh", "COMMAND", "reach the hosts with this, such as 'ssh -p 2222'",
       [this](FlagValue v) { remoteShell = readCommand(v); }},
      {"--env", "NAME[=VALUE]", "give the ranks this variable; may be repeated",
       [this](FlagValue v) {
         auto [name, value] = readVariable(v);
         environment[name] = value;
       }},
      {"--bind-cores", "", "keep each rank on its own share of the cores",
       [this](FlagValue) { bindsCores = true; }},
      {"--interface", "NAME", "the network on which ranks meet, such as eth0",
       [this](FlagValue v) {
         if (v.text.empty())
           v.reject("a name");
         interface = v.text;
       }},
      {"--rendezvous", "DIR",
       "a shared folder in which the ranks of mpirun, srun\n"
       "or torchrun meet (default: that of the output)",
       [this](FlagValue v) { rendezvous = v.path(); }},
      {"--dry-run", "", "say which ranks would start where, and start none",
       [this](FlagValue) { isDryRun = true; }},
  };
  return {"Launching", std::move(flags), [this] {
            if (hostfile.empty() && (ranksPerHost || !remoteShell.empty()))
              throw UsageError(
                  std::string(ranksPerHost ? "--ranks-per-host" : "--ssh") +
                  " needs --hostfile FILE");
          }};
}

} // namespace oslo::runtime
