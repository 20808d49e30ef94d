//===- Runner.cpp - Running a fused function ------------------------------===//

#include "test/unit/codegen/Runner.h"

#include "passes/codegen/Codegen.h"
#include "passes/codegen/fuse/Fuse.h"
#include "passes/codegen/kernel/Space.h"
#include "runtime/support/Float16.h"
#include "test/unit/codegen/StandinLaunch.h"

#include "mlir/IR/IRMapping.h"

#include <deque>
#include <gtest/gtest.h>
#include <sys/mman.h>

using namespace mlir;
using namespace oslo;
using namespace oslo::test;

namespace {

/// Memory between two pages that fault.
class GuardedBytes {
public:
  GuardedBytes(size_t size, size_t alignment)
      : size(size), usable(llvm::alignTo(size, kPage)) {
    mapping =
        static_cast<uint8_t *>(mmap(nullptr, usable + 2 * kPage, PROT_NONE,
                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    allow(PROT_READ | PROT_WRITE);
    std::fill_n(mapping + kPage, usable, kPoison);
    data = mapping + kPage + usable - llvm::alignTo(size, alignment);
  }
  GuardedBytes(const GuardedBytes &) = delete;
  ~GuardedBytes() {
    auto isPoison = [](uint8_t byte) { return byte == kPoison; };
    EXPECT_TRUE(std::all_of(mapping + kPage, data, isPoison) &&
                std::all_of(data + size, mapping + kPage + usable, isPoison))
        << "a kernel wrote beside its buffer";
    munmap(mapping, usable + 2 * kPage);
  }

  void allow(int access) { mprotect(mapping + kPage, usable, access); }

  uint8_t *data;

private:
  static constexpr size_t kPage = 4096;
  static constexpr uint8_t kPoison = 0xFF;
  size_t size, usable;
  uint8_t *mapping;
};

template <typename Visit>
void withElements(Value value, void *data, Visit visit) {
  Type type = getTensorType(value).getElementType();
  auto as = [&]<typename T>() {
    visit(MutableArrayRef(static_cast<T *>(data),
                          codegen::getNumElements(value)));
  };
  if (type.isBF16())
    as.template operator()<runtime::BFloat16>();
  else if (type.isF16())
    as.template operator()<runtime::Float16>();
  else if (type.isF32())
    as.template operator()<float>();
  else if (type.isInteger(32))
    as.template operator()<int32_t>();
  else
    as.template operator()<uint8_t>();
}

class Runner {
public:
  Runner(Block &body, const RunOptions &options) : options(options) {
    for (unsigned i = 0; i < options.inPlace; ++i)
      share(skipReshapes(body.back().getOperand(i)), body.getArgument(i));
  }

  void write(Value value, const Tensor &tensor) {
    withElements(
        value, getBuffer(value), [&]<typename T>(MutableArrayRef<T> to) {
          llvm::transform(tensor, to.begin(), [](double x) { return T(x); });
        });
  }

  Tensor read(Value value) {
    Tensor tensor;
    withElements(value, getBuffer(value),
                 [&]<typename T>(MutableArrayRef<T> from) {
                   for (T x : from)
                     tensor.push_back(
                         std::conditional_t<std::is_class_v<T>, float, T>(x));
                 });
    return tensor;
  }

  LogicalResult run(Operation &op) {
    for (OpResult result : op.getResults())
      if (OpOperand *tied = getTiedOperand(result))
        share(result, tied->get());
    if (auto fusion = dyn_cast<FusionOp>(op))
      return launch(fusion);
    if (auto product = dyn_cast<ContractOp>(op))
      multiply(product);
    return success(isa<ContractOp, ReshapeOp>(op));
  }

private:
  void *getBuffer(Value value) {
    constexpr size_t kAlignment = 16;
    void *&buffer = buffers[skipReshapes(value)];
    if (!buffer)
      buffer =
          memory.emplace_back(getByteSize(value.getType()), kAlignment).data;
    return buffer;
  }

  void share(Value value, Value with) {
    void *buffer = getBuffer(with);
    buffers[value] = buffer;
  }

  void multiply(ContractOp op) {
    auto [batch, m, n, k, transposeA, transposeB, swapped] = getGemmShape(op);
    Tensor a = read(swapped ? op.getRhs() : op.getLhs());
    Tensor b = read(swapped ? op.getLhs() : op.getRhs());
    Tensor c = op.getInto() ? read(op.getInto()) : Tensor(batch * m * n);
    for (int64_t z = 0; z < batch; ++z)
      for (int64_t i = 0; i < m; ++i)
        for (int64_t j = 0; j < n; ++j)
          for (int64_t p = 0; p < k; ++p)
            c.at((z * m + i) * n + j) +=
                a.at(z * m * k + (transposeA ? p * m + i : i * k + p)) *
                b.at(z * k * n + (transposeB ? j * k + p : p * n + j));
    write(op, c);
  }

  LogicalResult launch(FusionOp fusion) {
    SmallVector<void *> pointers;
    SmallVector<uint64_t> sizes;
    for (Value value :
         llvm::concat<Value>(fusion.getInputs(), fusion.getResults())) {
      pointers.push_back(getBuffer(value));
      sizes.push_back(getByteSize(value.getType()));
    }
    bool inPlace =
        DenseSet<void *>(llvm::from_range, pointers).size() < pointers.size();
    OpBuilder b(fusion.getContext());
    OwningOpRef kernel(
        exec::KernelOp::create(b, fusion.getLoc(), "kernel", inPlace));
    IRMapping mapping;
    fusion.getRegion().cloneInto(&kernel->getRegion(), mapping);
    if constexpr (kHasStandins)
      if (options.target == Target::Cuda)
        return launchUnderStandins(*kernel, pointers, sizes, options.settings);

    FailureOr<program::Code> code = compileKernels(*kernel, {});
    if (failed(code))
      return failure();
    GuardedBytes image(code->cpuImage.size(), /*alignment=*/4096);
    llvm::copy(code->cpuImage, image.data);
    image.allow(PROT_READ | PROT_EXEC);
    auto function = reinterpret_cast<program::CpuKernelFn>(
        image.data + code->kernels[0].entryOffset);
    // Backwards and in uneven runs, as no result may depend on that.
    for (int64_t end = code->kernels[0].tasks, run = 1; end > 0; end -= run++)
      function(pointers.data(), options.settings.data(),
               std::max<int64_t>(end - run, 0), end);
    return success();
  }

  const RunOptions &options;
  std::deque<GuardedBytes> memory;
  DenseMap<Value, void *> buffers;
};

} // namespace

FailureOr<std::vector<Tensor>> test::runFused(Block &body,
                                              ArrayRef<Tensor> arguments,
                                              const RunOptions &options) {
  Runner runner(body, options);
  for (auto [argument, tensor] :
       llvm::zip_equal(body.getArguments(), arguments))
    runner.write(argument, tensor);
  for (Operation &op : body.without_terminator())
    if (failed(runner.run(op)))
      return failure();
  std::vector<Tensor> results;
  for (Value value : body.back().getOperands())
    results.push_back(runner.read(value));
  return results;
}
