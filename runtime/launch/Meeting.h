//===- Meeting.h - How a rank finds the hub ---------------------*- C++ -*-===//
//
// Our launcher holds the hub, and hands its invitation down. Under any other,
// rank 0 holds it, and leaves the invitation in a shared folder.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_LAUNCH_MEETING_H
#define OSLO_RUNTIME_LAUNCH_MEETING_H

#include "runtime/launch/Placement.h"
#include "runtime/launch/SideChannel.h"
#include "runtime/options/LaunchOptions.h"

#include <filesystem>

namespace oslo::runtime {

class Hub;

class Meeting {
public:
  /// Blocks until this rank has reached the hub.
  Meeting(const Placement &placement, const LaunchOptions &options,
          const std::filesystem::path &folder, SideChannel::Handler onVerdict);
  ~Meeting();

  SideChannel &channel() { return *own; }
  /// Removes the invitation's file, once it has served. Any thread may call it.
  void withdrawInvitation() const;

private:
  std::filesystem::path file;
  std::unique_ptr<Hub> hub;
  std::jthread server;
  std::unique_ptr<SideChannel> own;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_MEETING_H
