//===- MatmulOneDnn.cpp - Matrix products through oneDNN ------------------===//

#include "runtime/cpu/OneDnn.h"
#include "runtime/support/Text.h"

#include <map>

namespace oslo::runtime::cpu {
namespace {

using Layout = dnnl::memory::desc;

/// Keeps oneDNN on the calling thread, so that the pool's threads are the only
/// ones. The function is looked up, since it must be that of whichever OpenMP
/// runtime oneDNN came with, not the one that our compiler would link.
void disableOpenMp() {
  static auto *setThreads = reinterpret_cast<void (*)(int)>(
      loadOneDnn().tryToFind("omp_set_num_threads"));
  if (setThreads)
    setThreads(1);
}

/// A `rows` by `columns` part of a `height` by `width` matrix.
Layout partOf(program::DType type, int64_t rows, int64_t columns,
              int64_t height, int64_t width, bool transposed) {
  using Type = dnnl::memory::data_type;
  return {{rows, columns},
          type == program::DType::F32 ? Type::f32 : Type::bf16,
          transposed ? dnnl::memory::dims{1, height}
                     : dnnl::memory::dims{width, 1}};
}

/// Is empty if oneDNN has no implementation.
dnnl::matmul::primitive_desc describe(const program::MatmulShape &shape,
                                      int64_t rows, int64_t columns,
                                      const dnnl::engine &engine) {
  Layout a = partOf(shape.operandType, rows, shape.k, shape.m, shape.k,
                    shape.transposeA);
  Layout b = partOf(shape.operandType, shape.k, columns, shape.k, shape.n,
                    shape.transposeB);
  Layout c = partOf(shape.resultType, rows, columns, shape.m, shape.n,
                    /*transposed=*/false);
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (shape.accumulate) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
#if DNNL_VERSION_MAJOR < 3
  return {{a, b, c}, attributes, engine, /*allow_empty=*/true};
#else
  return {engine, a, b, c, attributes, /*allow_empty=*/true};
#endif
}

/// The product for tasks of one size.
class Product {
public:
  explicit Product(const dnnl::matmul::primitive_desc &description)
      : description(description), primitive(description) {}

  void run(const dnnl::engine &engine, const MatmulTask &task,
           std::byte *scratch) const {
    auto at = [&](const Layout &layout, const void *data) {
      return dnnl::memory(layout, engine, const_cast<void *>(data));
    };
    dnnl::stream stream(engine);
    primitive.execute(
        stream,
        {{DNNL_ARG_SRC, at(description.src_desc(), task.a)},
         {DNNL_ARG_WEIGHTS, at(description.weights_desc(), task.b)},
         {DNNL_ARG_DST, at(description.dst_desc(), task.c)},
         {DNNL_ARG_SCRATCHPAD, at(description.scratchpad_desc(), scratch)}});
    stream.wait();
  }

private:
  dnnl::matmul::primitive_desc description;
  dnnl::matmul primitive;
};

bool isInstalled() try {
  loadOneDnn();
  return true;
} catch (const Error &) {
  return false;
}

} // namespace

const SharedLibrary &loadOneDnn() {
  static const SharedLibrary library(
      concat("libdnnl.so.", DNNL_VERSION_MAJOR),
      "bf16 products use the processor's bf16 instructions only if oneDNN is "
      "installed");
  return library;
}

std::optional<MatmulKernel> oneDnnKernel(const program::MatmulShape &shape,
                                         int64_t rows, int64_t columns) {
  static const bool hasLibrary = isInstalled();
  if (!hasLibrary)
    return std::nullopt;
  disableOpenMp();
  dnnl::engine engine(dnnl::engine::kind::cpu, /*index=*/0);
  std::map<std::pair<int64_t, int64_t>, Product> products;
  size_t scratchBytes = 0;
  // Tasks at the result's edges are smaller.
  for (int64_t height : {rows, (shape.m - 1) % rows + 1}) {
    for (int64_t width : {columns, (shape.n - 1) % columns + 1}) {
      auto description = describe(shape, height, width, engine);
      if (!description ||
          std::string_view(description.impl_info_str()).starts_with("ref"))
        return std::nullopt;
      products.try_emplace({height, width}, description);
      scratchBytes =
          std::max(scratchBytes, description.scratchpad_desc().get_size());
    }
  }
  auto run = [=](const MatmulTask &task, std::byte *scratch) {
    disableOpenMp();
    products.at({task.rows, task.columns}).run(engine, task, scratch);
  };
  return MatmulKernel{run, scratchBytes};
}

} // namespace oslo::runtime::cpu
