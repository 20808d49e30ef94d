//===- Meeting.cpp - How a rank finds the hub -----------------------------===//

#include "runtime/launch/Meeting.h"

#include "runtime/launch/Hub.h"
#include "runtime/launch/Signals.h"
#include "runtime/launch/Terminal.h"
#include "runtime/support/File.h"
#include "runtime/support/Text.h"

#include <fstream>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;

std::string describePlace(const Invitation &invitation) {
  std::string text = concat("port ", invitation.port, " of ");
  for (const std::string &host : invitation.hosts)
    text += (&host == invitation.hosts.data() ? "" : " or ") + host;
  return text + "; check the firewall, or name a network with --interface";
}

std::optional<Invitation> readInvitation(const fs::path &file) {
  // NFS remembers that a name was missing until its folder is opened again.
  std::error_code ignored;
  std::ignore = fs::directory_iterator(file.parent_path(), ignored);
  std::string text;
  std::getline(std::ifstream(file), text);
  return Invitation::parse(text);
}

/// The file may be that of a run that was killed, so it is read until its hub
/// answers.
std::unique_ptr<SideChannel> awaitHub(const fs::path &file, int rank, Pace pace,
                                      const SideChannel::Handler &onVerdict) {
  constexpr double kLongestCall = 10;
  std::optional<Invitation> invitation;
  double waited = 0, stopDeadline = pace.limit;
  while (waited < stopDeadline) {
    auto start = std::chrono::steady_clock::now();
    double seconds = std::min(kLongestCall, stopDeadline - waited);
    if ((invitation = readInvitation(file)))
      if (auto channel =
              SideChannel::call(*invitation, rank, seconds, pace, onVerdict))
        return channel;
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::min(pace.beat, 0.005 + waited / 4)));
    std::chrono::duration<double> gap =
        std::chrono::steady_clock::now() - start;
    waited += std::min(gap.count(), seconds + pace.beat);
    if (stopRequested())
      stopDeadline = std::min(stopDeadline, waited + pace.stopping);
  }
  if (stopRequested())
    throw Verdict("stopped before rank 0 arrived", kStoppedStatus);
  if (invitation)
    fail("rank 0 did not answer within --timeout at ",
         describePlace(*invitation));
  fail("rank 0 did not arrive within --timeout, for it has not written ", file,
       "; check that it starts, and that all ranks share this folder, or name "
       "one with --rendezvous");
}

void serve(Hub &hub, const std::stop_token &stop) try {
  while (!stop.stop_requested() && !hub.finalStatus())
    hub.serve();
} catch (const std::exception &error) {
  printError(error.what());
  std::_Exit(1);
}

} // namespace

Meeting::Meeting(const Placement &placement, const LaunchOptions &options,
                 const fs::path &folder, SideChannel::Handler onVerdict) {
  Pace pace(options.timeoutSeconds, placement.size);
  std::optional<Invitation> invitation =
      Invitation::parse(placement.invitation);
  if (placement.isSupervised() && !invitation)
    fail(kInvitationVariable, " is not from this release's launcher; unset it, "
                              "or give all hosts the same binary");
  fs::path shared = options.rendezvous.empty() ? folder : options.rendezvous;
  shared = fs::absolute(shared / (".rendezvous-" + placement.job));
  if (!invitation && placement.rank != 0) {
    own = awaitHub(shared, placement.rank, pace, onVerdict);
    return;
  }
  if (!invitation) {
    hub = std::make_unique<Hub>(Hub::Settings{
        "rank 0",
        placement.isOnOneMachine ? Fields{kLoopback}
                                 : ownAddresses(options.interface),
        Fields(placement.size), pace});
    invitation = hub->invitation();
    std::error_code ignored;
    fs::create_directories(shared.parent_path(), ignored);
    try {
      writeFileAtomically(shared, invitation->format(), /*mode=*/0600);
    } catch (const Error &error) {
      fail(error.what(), "; the ranks meet there, so name another folder with "
                         "--rendezvous");
    }
    file = shared;
    server = std::jthread(
        [this](const std::stop_token &stop) { serve(*hub, stop); });
  }
  own = SideChannel::call(*invitation, placement.rank, pace.limit, pace,
                          std::move(onVerdict));
  if (!own)
    fail("cannot reach ", hub ? "its own hub" : "the launcher", " from ",
         hostName(), " at ", describePlace(*invitation));
}

Meeting::~Meeting() { withdrawInvitation(); }

void Meeting::withdrawInvitation() const {
  std::error_code ignored;
  if (!file.empty())
    fs::remove(file, ignored);
}

} // namespace oslo::runtime
