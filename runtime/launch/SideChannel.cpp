//===- SideChannel.cpp - A rank's line to the hub -------------------------===//

#include "runtime/launch/SideChannel.h"

#include "runtime/launch/Signals.h"
#include "runtime/support/Pulse.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <csignal>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace oslo::runtime {

using Seconds = std::chrono::duration<double>;

// All addresses are tried at once, since some may lead nowhere.
std::unique_ptr<SideChannel> SideChannel::call(const Invitation &invitation,
                                               int rank, double seconds,
                                               Pace pace, Handler onVerdict) {
  std::vector<Line> lines;
  std::vector<pollfd> waits;
  for (const std::string &host : invitation.hosts) {
    lines.emplace_back(Socket::dial(host, invitation.port));
    waits.push_back({lines.back().socket().get(), POLLOUT, 0});
  }
  auto isOpen = [](const pollfd &wait) { return wait.fd >= 0; };
  for (WakingClock clock(pace);
       clock.read() < seconds && std::ranges::any_of(waits, isOpen);) {
    ::poll(waits.data(), waits.size(), int(1e3 * pace.beat));
    for (size_t i = 0; i < lines.size(); ++i) {
      if (waits[i].revents == 0)
        continue;
      if (waits[i].events == POLLOUT)
        invitation.knock(lines[i].socket(), rank);
      waits[i].events = POLLIN;
      if (auto note = lines[i].receive(); note && note->topic == Topic::Hello) {
        std::string hub = note->fields(1)[0];
        return std::unique_ptr<SideChannel>(new SideChannel(
            std::move(lines[i]), hub, pace, std::move(onVerdict)));
      }
      if (lines[i].hasEnded())
        waits[i].fd = -1;
    }
  }
  return nullptr;
}

SideChannel::SideChannel(Line opened, std::string hub, Pace pace,
                         Handler onVerdict)
    : hub(std::move(hub)), pace(pace), onVerdict(std::move(onVerdict)),
      line(std::move(opened)) {
  line.send(Topic::Hello, {hostName()});
  thread = std::thread([this] { watch(); });
}

SideChannel::~SideChannel() {
  {
    std::lock_guard lock(mutex);
    isClosing = true;
  }
  ::shutdown(line.socket().get(), SHUT_RDWR);
  changed.notify_all();
  thread.join();
}

//===----------------------------------------------------------------------===//
// The rank's thread
//===----------------------------------------------------------------------===//

Fields SideChannel::ask(Topic topic, const Fields &fields,
                        Operation::Kind kind) {
  Waiting waiting(this, {kind});
  std::unique_lock lock(mutex);
  line.send(topic, fields);
  changed.wait(lock, [&] { return reply || verdict; });
  if (verdict)
    throw Verdict(*verdict);
  return *std::exchange(reply, std::nullopt);
}

void SideChannel::agree(const Facts &facts) {
  Fields fields;
  for (const auto &[name, value] : facts)
    fields.insert(fields.end(), {name, value});
  ask(Topic::Agree, fields, Operation::Kind::Start);
}

void SideChannel::publish(const std::string &key, const std::string &value) {
  std::lock_guard lock(mutex);
  line.send(Topic::Value, {key, value});
}

std::string SideChannel::lookUp(const std::string &key) {
  return ask(Topic::Want, {key}, Operation::Kind::Start).at(1);
}

void SideChannel::finish(int status) {
  ask(Topic::Finish, {std::to_string(status)}, Operation::Kind::End);
}

Verdict SideChannel::report(const Verdict &failure) {
  std::unique_lock lock(mutex);
  if (isClosing)
    return failure;
  line.send(Topic::Fail, {std::to_string(failure.status), failure.what()});
  changed.wait(lock, [&] { return verdict.has_value(); });
  return *verdict;
}

void SideChannel::check() const {
  if (!isJudged)
    return;
  std::lock_guard lock(mutex);
  throw Verdict(*verdict);
}

void SideChannel::failUnlessExplained(const std::string &message) {
  std::unique_lock lock(mutex);
  if (changed.wait_for(lock, Seconds(pace.inquiry + pace.grace),
                       [&] { return verdict.has_value(); }))
    throw Verdict(*verdict);
  fail(message, ", in ", operation.load().describe());
}

void SideChannel::enter(Operation entered) {
  operation.store(entered, std::memory_order_relaxed);
  isWaiting = true;
}

Waiting::Waiting(SideChannel *channel, Operation operation) : channel(channel) {
  if (channel)
    channel->enter(operation);
}

Waiting::~Waiting() {
  noteProgress();
  if (channel)
    channel->leave();
}

//===----------------------------------------------------------------------===//
// The channel's thread
//===----------------------------------------------------------------------===//

/// Whether the hub has said anything.
bool SideChannel::hear() {
  bool hasHeard = false;
  while (std::optional<Line::Note> note = line.receive()) {
    hasHeard = true;
    if (note->topic == Topic::Beat) {
      if (note->as<Heartbeat>().isStopping)
        requestStop();
      continue;
    }
    Fields fields = note->fields(2);
    if (note->topic == Topic::Fail)
      verdict = Verdict(fields[1], parseNumber<int>(fields[0]).value_or(1));
    else
      reply = fields;
    isClosing |= note->topic == Topic::Finish;
    changed.notify_all();
  }
  return hasHeard;
}

void SideChannel::giveUp(std::string_view what, const Heartbeat &beat) {
  isCutOff = true;
  verdict =
      Verdict(concat(hub, " ", what, "; this rank ",
                     beat.isHeldUp() ? "waits in " : "had come as far as ",
                     beat.operation.describe()));
}

void SideChannel::watch() {
  WakingClock clock(pace);
  Pulse pulse;
  Heartbeat beat;
  double heard = 0, nextBeat = 0;
  std::optional<double> ended;
  std::unique_lock lock(mutex);
  while (!isClosing && !verdict) {
    double now = clock.read();
    if (now >= nextBeat) {
      bool waits = isWaiting;
      // A rank that has just left a wait has noted progress.
      beat = {operation, waits, pulse.take(/*countsPaging=*/!waits),
              stopRequested()};
      line.sendValue(Topic::Beat, beat);
      nextBeat = now + pace.beat;
      // PR_SET_PDEATHSIG would go off when a thread of the launcher ends.
      if (parent != 0 && parent != ::getppid() && parent.exchange(0))
        ::kill(::getpid(), SIGTERM);
    }
    pollfd wait{ended ? -1 : line.socket().get(), POLLIN, 0};
    lock.unlock();
    ::poll(&wait, 1, int(1e3 * (nextBeat - now)) + 1);
    lock.lock();
    now = clock.read();
    if (hear())
      heard = now;
    if (isClosing || verdict)
      break;
    // The last beat may be of an earlier wait, so one more is taken first.
    if (line.hasEnded() && !ended)
      ended = nextBeat = now;
    else if (ended && (beat.isHeldUp() || now - *ended > pace.inquiry))
      giveUp("died", beat);
    else if (!ended && now - heard > pace.limit)
      giveUp("has " + pace.describeSilence(), beat);
  }
  if (!verdict)
    return;
  isJudged = true;
  changed.notify_all();
  if (changed.wait_for(lock, Seconds(pace.grace), [&] { return isClosing; }))
    return;
  lock.unlock();
  onVerdict(*verdict);
}

} // namespace oslo::runtime
