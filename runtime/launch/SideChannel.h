//===- SideChannel.h - A rank's line to the hub -----------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_SIDECHANNEL_H
#define OSLO_RUNTIME_LAUNCH_SIDECHANNEL_H

#include "runtime/launch/Door.h"
#include "runtime/launch/Facts.h"
#include "runtime/launch/Heartbeat.h"
#include "runtime/launch/Line.h"

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace oslo::runtime {

/// A thread of its own sends heartbeats, whatever the rank is doing. The
/// methods are for the thread that communicates. Those that block throw the
/// run's `Verdict` once there is one.
class SideChannel {
public:
  /// Is called on the channel's thread, a grace after the verdict has come. It
  /// should end the process, whose own thread may hang.
  using Handler = std::function<void(const Verdict &)>;

  /// Null if no hub answers within `seconds`.
  static std::unique_ptr<SideChannel> call(const Invitation &invitation,
                                           int rank, double seconds, Pace pace,
                                           Handler onVerdict);
  /// Unless `finish` has returned, the other ranks take this for a death.
  ~SideChannel();

  /// Has this process sent a SIGTERM once `process` is no longer its parent.
  void follow(int process) { parent = process; }

  /// Blocks until all ranks have called it. Their facts must be the same.
  void agree(const Facts &facts);
  void publish(const std::string &key, const std::string &value);
  /// Blocks until some rank has published it.
  std::string lookUp(const std::string &key);
  /// Blocks until all ranks have called it. Nothing is watched after that.
  void finish(int status);

  /// Ends the run, and gives its verdict, which may have another cause.
  Verdict report(const Verdict &failure);
  /// Whether the verdict is this rank's own, for want of a hub.
  bool hasLostHub() const { return isCutOff; }

  /// A wait for other ranks must call this several times a second.
  void check() const;
  /// For a broken connection, which is mostly the echo of another rank's death:
  /// throws `message` only if the hub names no cause.
  [[noreturn]] void failUnlessExplained(const std::string &message);

  /// From `enter` to `leave`, a lack of progress is not this rank's fault.
  void enter(Operation entered);
  void leave() { isWaiting = false; }

  /// This rank's address on the network that leads to the hub, and the hub's.
  std::string ownHost() const { return line.socket().ownHost(); }
  std::string hubHost() const { return line.socket().peerHost(); }

private:
  SideChannel(Line line, std::string hub, Pace pace, Handler onVerdict);

  Fields ask(Topic topic, const Fields &fields, Operation::Kind kind);
  void watch();
  bool hear();
  void giveUp(std::string_view what, const Heartbeat &beat);

  std::string hub;
  Pace pace;
  Handler onVerdict;
  std::atomic<int> parent = 0;
  std::atomic<Operation> operation;
  std::atomic<bool> isWaiting = true, isJudged = false, isCutOff = false;

  /// Guards all below.
  mutable std::mutex mutex;
  std::condition_variable changed;
  Line line;
  std::optional<Fields> reply;
  std::optional<Verdict> verdict;
  bool isClosing = false;
  std::thread thread;
};

/// `SideChannel::enter` for a scope. A lone rank has no channel.
class Waiting {
public:
  Waiting(SideChannel *channel, Operation operation);
  Waiting(const Waiting &) = delete;
  Waiting &operator=(const Waiting &) = delete;
  ~Waiting();

private:
  SideChannel *channel;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_SIDECHANNEL_H
