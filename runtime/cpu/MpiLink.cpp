//===- MpiLink.cpp - Messages between CPU ranks ---------------------------===//

#include "runtime/cpu/MpiLink.h"

#include "runtime/program/Mesh.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <mpi.h>
#include <thread>

namespace oslo::runtime::cpu {

/// MPI counts are ints, so a longer message goes in pieces.
static constexpr size_t kMaxMessageBytes = size_t{1} << 30;
static constexpr int kTag = 0;

static void check(int status) {
  if (status == MPI_SUCCESS)
    return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail("cannot reach another rank: ", text.data());
}

static int pieceBytes(size_t total, size_t offset) {
  return static_cast<int>(std::min(kMaxMessageBytes, total - offset));
}

struct MpiLink::Requests {
  std::vector<MPI_Request> pending;

  MPI_Request *add() { return &pending.emplace_back(MPI_REQUEST_NULL); }
};

MpiLink::MpiLink(const program::Program &program, bool sharesCores)
    : requests(std::make_unique<Requests>()),
      processes(program::numRanks(program.mesh)), sharesCores(sharesCores) {
  int provided = 0, size = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
  check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  check(MPI_Comm_size(MPI_COMM_WORLD, &size));
  if (size != std::ssize(processes))
    fail("MPI sees ", size, " of the ", processes.size(),
         " ranks; start CPU ranks with mpirun, or with no launcher");
  for (int process = 0; process < size; ++process)
    processes.at(program::rankOfProcess(program, process)) = process;
  constexpr size_t kSpareRequests = 256;
  requests->pending.reserve(2 * static_cast<size_t>(size) + kSpareRequests);
}

MpiLink::~MpiLink() { MPI_Finalize(); }

void MpiLink::send(int rank, std::span<const std::byte> bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += kMaxMessageBytes)
    check(MPI_Isend(&bytes[offset], pieceBytes(bytes.size(), offset), MPI_BYTE,
                    processes[rank], kTag, MPI_COMM_WORLD, requests->add()));
}

void MpiLink::receive(int rank, std::span<std::byte> bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += kMaxMessageBytes)
    check(MPI_Irecv(&bytes[offset], pieceBytes(bytes.size(), offset), MPI_BYTE,
                    processes[rank], kTag, MPI_COMM_WORLD, requests->add()));
}

void MpiLink::replaceByMax(std::span<uint64_t> words) {
  check(MPI_Iallreduce(MPI_IN_PLACE, words.data(),
                       static_cast<int>(words.size()), MPI_UINT64_T, MPI_MAX,
                       MPI_COMM_WORLD, requests->add()));
}

// MPI_Waitall would spin on a core that the awaited rank may need.
void MpiLink::finish() {
  using Clock = std::chrono::steady_clock;
  constexpr auto kPatience = std::chrono::milliseconds(1);
  // Naps grow with the wait, or dozens of idle ranks would fill the cores with
  // waking up.
  constexpr int kNapsPerWait = 8;
  constexpr Clock::duration kLongestNap = std::chrono::milliseconds(20);
  std::vector<MPI_Request> &pending = requests->pending;
  for (auto start = Clock::now();;) {
    int done = 0;
    check(MPI_Testall(static_cast<int>(pending.size()), pending.data(), &done,
                      MPI_STATUSES_IGNORE));
    if (done)
      break;
    if (auto waited = Clock::now() - start; sharesCores && waited > kPatience)
      std::this_thread::sleep_for(std::min(waited / kNapsPerWait, kLongestNap));
    else
      std::this_thread::yield();
  }
  pending.clear();
}

} // namespace oslo::runtime::cpu
