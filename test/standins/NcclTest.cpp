//===- NcclTest.cpp - The rules of NCCL's stand-in ------------------------===//

#include "test/standins/StandinTest.h"

#include <nccl.h>

#include <csignal>
#include <sys/prctl.h>
#include <unistd.h>

namespace oslo::standins {
namespace {

class Nccl : public StandinTest {
protected:
  /// Runs `body` on two ranks, which share two communicators. Rank 1 is a child
  /// that lives as long as this process, so call it only in a death test.
  void onTwoRanks(const std::function<void()> &body) {
    ncclUniqueId ids[2];
    for (ncclUniqueId &id : ids)
      ncclGetUniqueId(&id);
    rank = fork() == 0;
    if (rank == 1)
      prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("NCCL_HOSTID", concat(rank).c_str(), /*overwrite=*/1);
    for (int i = 0; i < 2; ++i) {
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.blocking = 0;
      ncclCommInitRankConfig(&comms[i], 2, ids[i], rank, &config);
      awaitLaunch(comms[i]);
    }
    body();
    if (rank == 1)
      pause();
    std::_Exit(HasFailure());
  }

  static void awaitLaunch(ncclComm_t comm) {
    for (ncclResult_t state = ncclInProgress; state == ncclInProgress;)
      ncclCommGetAsyncError(comm, &state);
  }

  void allReduce(size_t count, int comm = 0) {
    ncclAllReduce(data, data, count, ncclFloat32, ncclSum, comms[comm], stream);
    awaitLaunch(comms[comm]);
  }

  /// The later one goes to the stream that runs first.
  void reduceOnTwoStreams() {
    drain();
    CUstream older = stream;
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    allReduce(1, /*comm=*/0);
    stream = older;
    allReduce(1, /*comm=*/1);
    EXPECT_EQ(download(data, 1)[0], 4);
  }

  int rank = 0;
  ncclComm_t comms[2]{};
  float *data = upload({1, 2, 3, 4});
};

TEST_F(Nccl, RefusesMismatchedCollectives) {
  EXPECT_REFUSED(onTwoRanks([&] { allReduce(1 + rank), drain(); }),
                 "makes 'all-reduce by sum of 1 f32', but rank 1 makes");
}

TEST_F(Nccl, RefusesAnOverlapThatIsNotInPlace) {
  EXPECT_REFUSED(onTwoRanks([&] {
                   ncclAllGather(data + 1, data, 2, ncclFloat32, comms[0],
                                 stream);
                 }),
                 "not in place");
}

TEST_F(Nccl, RefusesACallWhileAnotherIsInProgress) {
  EXPECT_REFUSED(onTwoRanks([&] {
                   ncclAllReduce(data, data, 1, ncclFloat32, ncclSum, comms[0],
                                 stream);
                   allReduce(1);
                 }),
                 "poll ncclCommGetAsyncError");
}

TEST_F(Nccl, HoldsTheStreamUntilASendIsReceived) {
  auto sendToNoOne = [&] {
    ncclSend(data, 1, ncclFloat32, 1 - rank, comms[0], stream);
    awaitLaunch(comms[0]);
    CUevent sent = record();
    for (int poll = 0; poll < 100; ++poll)
      EXPECT_EQ(cuEventQuery(sent), CUDA_ERROR_NOT_READY);
    ncclCommAbort(comms[0]);
    EXPECT_EQ(cuEventQuery(sent), CUDA_SUCCESS);
  };
  EXPECT_EXIT(onTwoRanks(sendToNoOne), testing::ExitedWithCode(0), "");
}

TEST_F(Nccl, NeedsAnOrderBetweenCommunicators) {
  EXPECT_REFUSED(onTwoRanks([&] { reduceOnTwoStreams(); }), "can overtake");
  EXPECT_EXIT(onTwoRanks([&] {
                setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", /*overwrite=*/1);
                reduceOnTwoStreams();
              }),
              testing::ExitedWithCode(0), "");
}

} // namespace

} // namespace oslo::standins
