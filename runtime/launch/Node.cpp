//===- Node.cpp - The ranks of one host -----------------------------------===//

#include "runtime/launch/Node.h"

#include "runtime/launch/Placement.h"
#include "runtime/launch/Signals.h"
#include "runtime/support/Text.h"

#include <cerrno>
#include <fcntl.h>
#include <iostream>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

namespace oslo::runtime {
namespace {

constexpr int kNapMilliseconds = 50;
constexpr size_t kFixedFields = 6;

void nap(const Line &input) {
  pollfd wait{input.socket().get(), POLLIN, 0};
  ::poll(&wait, 1, kNapMilliseconds);
}

Order receiveOrder(Line &input) {
  std::optional<Line::Note> note;
  while (!(note = input.receive()) && !input.hasEnded())
    nap(input);
  if (!note || note->topic != Topic::Start)
    fail("`", kNodeCommand,
         "` got no order on its standard input; it is for "
         "--hostfile, whose --ssh must pass that input on");
  Fields fields = note->fields(kFixedFields);
  auto number = [&](size_t i) {
    return parseNumber<int>(fields[i]).value_or(0);
  };
  size_t end = std::min(fields.size(), kFixedFields + number(5));
  Order order{{fields[0], number(1), number(2)},
              number(3),
              fields[4],
              {fields.begin() + kFixedFields, fields.begin() + end},
              {}};
  for (; end + 1 < fields.size(); end += 2)
    order.environment[fields[end]] = fields[end + 1];
  return order;
}

} // namespace

void Order::send(Line &line) const {
  Fields fields{
      host.name, concat(host.firstRank), concat(host.ranks), concat(size),
      folder,    concat(command.size())};
  fields.insert(fields.end(), command.begin(), command.end());
  for (const auto &[name, value] : environment)
    fields.insert(fields.end(), {name, value});
  line.send(Topic::Start, fields);
}

std::map<pid_t, int> Order::start(Processes &processes) const {
  Processes::Environment variables = environment;
  variables[kSizeVariable] = concat(size);
  variables[kLocalSizeVariable] = concat(host.ranks);
  std::map<pid_t, int> ranks;
  for (int local = 0; local < host.ranks; ++local) {
    variables[kRankVariable] = concat(host.firstRank + local);
    variables[kLocalRankVariable] = concat(local);
    ranks[processes.start(command, variables)] = host.firstRank + local;
  }
  return ranks;
}

int serveNode() {
  // Long enough for the other ranks to say where they wait.
  constexpr int kNapsAfterFailure = 3000 / kNapMilliseconds;
  if (::isatty(STDIN_FILENO))
    throw UsageError(concat("`", kNodeCommand,
                            "` is for --hostfile, whose "
                            "--ssh must not open a terminal"));
  catchStopSignals(/*isFirstProcess=*/false);
  holdStopSignals(false);
  ::fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
  Line input{Socket(STDIN_FILENO)};
  Order order = receiveOrder(input);
  if (::chdir(order.folder.c_str()) != 0)
    fail("cannot enter \"", order.folder, "\" on ", order.host.name, ": ",
         describeErrno(errno), "; all hosts need the launcher's folder");
  Processes processes;
  std::map<pid_t, int> ranks = order.start(processes);

  int status = 0, napsLeft = kNapsAfterFailure;
  bool hasPassedOnStop = false;
  while (!processes.empty() && napsLeft > 0) {
    if (stopRequested() && !std::exchange(hasPassedOnStop, true))
      processes.signalAll(SIGTERM);
    if (std::optional<Processes::Exit> exit = processes.reap()) {
      if (WIFSIGNALED(exit->status))
        std::cerr << concat("rank ", ranks[exit->process], " (on ",
                            order.host.name, ") ", exit->describe(), "\n");
      status = status != 0 ? status : exit->code();
      continue;
    }
    if (!input.receive() && input.hasEnded())
      return 1;
    nap(input);
    napsLeft -= status != 0 && status != kStoppedStatus;
  }
  return status;
}

} // namespace oslo::runtime
