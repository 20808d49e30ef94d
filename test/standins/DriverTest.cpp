//===- DriverTest.cpp - What the driver's stand-in brings to light --------===//

#include "passes/codegen/KeptNvvm.h"
#include "test/standins/StandinTest.h"

#include <fstream>

namespace oslo::standins {
namespace {

using testing::Each;
using testing::IsNan;

constexpr const char *kBarrier =
    "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)\n";

class Driver : public StandinTest {
protected:
  /// `body` sees `%out`, `%tid`, and the thread's float in each kind of memory.
  static CUfunction compile(const std::string &body) {
    std::string text = R"(
      @fixed = internal addrspace(3) global [64 x float] undef, align 16
      @dynamic = external addrspace(3) global [0 x float], align 16
      define ptx_kernel void @kernel(ptr %out) {
        %tid = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
        %global = getelementptr float, ptr %out, i32 %tid
        %fixed = getelementptr float, ptr addrspace(3) @fixed, i32 %tid
        %dynamic = getelementptr float, ptr addrspace(3) @dynamic, i32 %tid
    )" + body + "\nret void\n}";
    std::ofstream(keptNvvmPath(readVariable(kKeepNvvmVariable), text)) << text;
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    cuModuleLoadData(&module, text.c_str());
    cuModuleGetFunction(&function, module, "kernel");
    return function;
  }

  /// Gives what one block leaves in a buffer of 64 floats.
  Floats run(CUfunction function, unsigned threads, unsigned sharedBytes = 0) {
    float *out = allocate(64);
    void *arguments[] = {&out};
    cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, sharedBytes, stream,
                   arguments, nullptr);
    return download(out, 64);
  }

  Floats run(const std::string &body, unsigned threads,
             unsigned sharedBytes = 0) {
    return run(compile(body), threads, sharedBytes);
  }
};

TEST_F(Driver, PoisonsFreshMemory) {
  EXPECT_THAT(download(allocate(3), 3), Each(IsNan()));
  EXPECT_THAT(run("%x = load float, ptr addrspace(3) %fixed\n store float %x, "
                  "ptr %global",
                  64),
              Each(IsNan()));
}

TEST_F(Driver, DefersWorkUntilTheHostWaits) {
  float *device = upload({1}), *pinned = allocatePinned(1);
  copy(pinned, device, 1);
  EXPECT_THAT(*pinned, IsNan());
  drain();
  EXPECT_EQ(*pinned, 1);
}

TEST_F(Driver, RefusesStrayCopies) {
  float *device = allocate(4), pageable = 0;
  EXPECT_REFUSED(download(device + 1, 4),
                 "out of bounds of a device allocation");
  EXPECT_REFUSED(copy(device, device + 1, 2), "overlap");
  EXPECT_REFUSED((copy(device, &pageable, 1), drain()),
                 "outside all device and pinned");
  cuMemFree(reinterpret_cast<CUdeviceptr>(device));
  EXPECT_REFUSED(download(device, 1), "outside all device and pinned");
}

TEST_F(Driver, RefusesStrayAccesses) {
  EXPECT_THAT(run("store float 1.0, ptr %global", 64), Each(1));
  EXPECT_REFUSED(
      run("store float 1.0, ptr %global", 65),
      "thread 64: a store of 4 bytes at offset 256 is out of bounds");
  EXPECT_REFUSED(run("store float 1.0, ptr addrspace(3) %fixed", 65),
                 "shared array 'fixed'");
  EXPECT_REFUSED(run("store float 1.0, ptr addrspace(3) %dynamic", 3, 8),
                 "shared array 'dynamic'");
  EXPECT_REFUSED(run("load <4 x float>, ptr %global, align 16", 2),
                 "not aligned to 16");
}

TEST_F(Driver, HoldsLaunchesToTheLimits) {
  CUfunction function = compile("");
  constexpr unsigned kLarge = 64 << 10;
  EXPECT_REFUSED(run(function, 1025), "must be from 1 to 1024");
  EXPECT_REFUSED(run(function, 1, kLarge), "opt in");
  cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                     kLarge);
  run(function, 1, kLarge);
  EXPECT_REFUSED(cuFuncSetAttribute(
                     function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                     4 * kLarge),
                 "but a block has");
}

TEST_F(Driver, ShowsAMissingBarrier) {
  std::string write = "store float 1.0, ptr addrspace(3) %fixed\n", read = R"(
    %peer = xor i32 %tid, 32
    %theirs = getelementptr float, ptr addrspace(3) @fixed, i32 %peer
    %x = load float, ptr addrspace(3) %theirs
    store float %x, ptr %global)";
  EXPECT_THAT(run(write + kBarrier + read, 64), Each(1));
  EXPECT_THAT(run(write + read, 64), testing::Contains(IsNan()));
}

TEST_F(Driver, LandsACopyOnlyAtItsWait) {
  std::string start = R"(
    store float 1.0, ptr %global
    %source = addrspacecast ptr %global to ptr addrspace(1)
    call void @llvm.nvvm.cp.async.ca.shared.global.4(ptr addrspace(3) %fixed, ptr addrspace(1) %source)
    call void @llvm.nvvm.cp.async.commit.group()
  )";
  auto waitForAllBut = [&](int groups) {
    return run(concat(start, "call void @llvm.nvvm.cp.async.wait.group(i32 ",
                      groups,
                      ")\n%x = load float, ptr addrspace(3) %fixed\n"
                      "store float %x, ptr %global"),
               64);
  };
  EXPECT_THAT(waitForAllBut(0), Each(1));
  EXPECT_THAT(waitForAllBut(1), Each(IsNan()));
}

TEST_F(Driver, RefusesDivergence) {
  auto branch = [](const std::string &first, const std::string &others) {
    return "%isFirst = icmp eq i32 %tid, 0\nbr i1 %isFirst, label %first, "
           "label %others\n"
           "first:\n" +
           first + "ret void\nothers:\n" + others;
  };
  std::string syncWarp = "call void @llvm.nvvm.bar.warp.sync(i32 -1)\n";
  EXPECT_REFUSED(run(branch(kBarrier, ""), 2),
                 "divergent barrier: it has exited");
  EXPECT_REFUSED(run(branch(kBarrier, kBarrier), 2), "waits at another");
  EXPECT_REFUSED(run(branch(kBarrier, syncWarp), 2), "divergent warp");
}

TEST_F(Driver, NamesAnUnknownIntrinsic) {
  EXPECT_REFUSED(compile("call i32 @llvm.nvvm.read.ptx.sreg.smid()"),
                 "'llvm.nvvm.read.ptx.sreg.smid', which is not modelled");
}

} // namespace

} // namespace oslo::standins
