//===- MpiLink.cpp - Messages through MPI ---------------------------------===//

#include "runtime/cpu/Link.h"
#include "runtime/launch/SideChannel.h"
#include "runtime/program/Mesh.h"
#include "runtime/support/Pulse.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <mpi.h>
#include <thread>

namespace oslo::runtime::cpu {
namespace {

/// MPI counts are ints, so a longer message goes in pieces.
constexpr size_t kMaxMessageBytes = size_t{1} << 30;
constexpr int kTag = 0;

int pieceBytes(size_t total, size_t offset) {
  return static_cast<int>(std::min(kMaxMessageBytes, total - offset));
}

#ifndef OPEN_MPI
#error "Oslo needs the headers of Open MPI, whose mpirun it knows"
#endif

/// In Open MPI, a predefined handle is the address of a variable.
struct Mpi {
  Mpi() { library.share(); }

  SharedLibrary library{"libmpi.so.40",
                        "ranks under mpirun need Open MPI's library; put its "
                        "folder in LD_LIBRARY_PATH, or set OSLO_CPU_LINK=tcp"};
  decltype(&MPI_Init_thread) initThread = OSLO_FIND(library, MPI_Init_thread);
  decltype(&MPI_Finalize) finalize = OSLO_FIND(library, MPI_Finalize);
  decltype(&MPI_Error_string) errorString =
      OSLO_FIND(library, MPI_Error_string);
  decltype(&MPI_Comm_set_errhandler) setHandler =
      OSLO_FIND(library, MPI_Comm_set_errhandler);
  decltype(&MPI_Comm_size) getSize = OSLO_FIND(library, MPI_Comm_size);
  decltype(&MPI_Isend) startSend = OSLO_FIND(library, MPI_Isend);
  decltype(&MPI_Irecv) startReceive = OSLO_FIND(library, MPI_Irecv);
  decltype(&MPI_Testall) testAll = OSLO_FIND(library, MPI_Testall);
  MPI_Comm world = static_cast<MPI_Comm>(library.find("ompi_mpi_comm_world"));
  MPI_Datatype byte = static_cast<MPI_Datatype>(library.find("ompi_mpi_byte"));
  MPI_Errhandler returnErrors =
      static_cast<MPI_Errhandler>(library.find("ompi_mpi_errors_return"));
};

const Mpi &mpi() {
  static const Mpi instance;
  return instance;
}

class MpiLink final : public Link {
public:
  MpiLink(const program::Program &program, const Placement &placement,
          bool sharesCores);
  ~MpiLink() override { mpi().finalize(); }

  void connect(int) override {}
  void send(int rank, std::span<const std::byte> bytes) override;
  void receive(int rank, std::span<std::byte> bytes) override;
  void finish() override;

private:
  void check(int status);
  MPI_Request *addRequest() { return &pending.emplace_back(); }

  SideChannel &channel;
  std::vector<MPI_Request> pending;
  /// MPI's number for each rank of the mesh.
  std::vector<int> processes;
  bool sharesCores;
};

void MpiLink::check(int status) {
  if (status == MPI_SUCCESS)
    return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  mpi().errorString(status, text.data(), &length);
  channel.failUnlessExplained(
      concat("cannot reach another rank: ", text.data()));
}

MpiLink::MpiLink(const program::Program &program, const Placement &placement,
                 bool sharesCores)
    : channel(*placement.channel), processes(placement.size),
      sharesCores(sharesCores) {
  Waiting waiting(&channel, {Operation::Kind::Start});
  int provided = 0, size = 0;
  check(mpi().initThread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
  check(mpi().setHandler(mpi().world, mpi().returnErrors));
  check(mpi().getSize(mpi().world, &size));
  if (size != placement.size)
    fail("MPI sees ", size, " of the ", placement.size,
         " ranks; use the mpirun of this machine's libmpi, or set "
         "OSLO_CPU_LINK=tcp");
  for (int process = 0; process < size; ++process)
    processes.at(program::rankOfProcess(program, process)) = process;
  constexpr size_t kSpareRequests = 256;
  pending.reserve(2 * static_cast<size_t>(size) + kSpareRequests);
}

void MpiLink::send(int rank, std::span<const std::byte> bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += kMaxMessageBytes)
    check(mpi().startSend(&bytes[offset], pieceBytes(bytes.size(), offset),
                          mpi().byte, processes[rank], kTag, mpi().world,
                          addRequest()));
}

void MpiLink::receive(int rank, std::span<std::byte> bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += kMaxMessageBytes)
    check(mpi().startReceive(&bytes[offset], pieceBytes(bytes.size(), offset),
                             mpi().byte, processes[rank], kTag, mpi().world,
                             addRequest()));
}

// MPI_Waitall would spin on a core that the awaited rank may need.
void MpiLink::finish() {
  using Clock = std::chrono::steady_clock;
  constexpr auto kPatience = std::chrono::milliseconds(1);
  // Naps grow with the wait, or dozens of idle ranks would fill the cores with
  // waking up.
  constexpr int kNapsPerWait = 8;
  constexpr Clock::duration kLongestNap = std::chrono::milliseconds(20);
  for (auto start = Clock::now();;) {
    int done = 0;
    check(mpi().testAll(static_cast<int>(pending.size()), pending.data(), &done,
                        MPI_STATUSES_IGNORE));
    if (done)
      break;
    channel.check();
    if (auto waited = Clock::now() - start; sharesCores && waited > kPatience)
      std::this_thread::sleep_for(std::min(waited / kNapsPerWait, kLongestNap));
    else
      std::this_thread::yield();
  }
  pending.clear();
  noteProgress();
}

} // namespace

const SharedLibrary &loadMpi() { return mpi().library; }

std::unique_ptr<Link> makeMpiLink(const program::Program &program,
                                  const Placement &placement,
                                  bool sharesCores) {
  return std::make_unique<MpiLink>(program, placement, sharesCores);
}

} // namespace oslo::runtime::cpu
