//===- Meshes.h - Short ways to write meshes in tests -----------*- C++ -*-===//

#ifndef OSLO_TEST_UNIT_RUNTIME_MESHES_H
#define OSLO_TEST_UNIT_RUNTIME_MESHES_H

#include "runtime/program/Mesh.h"

namespace oslo::program {

constexpr Mesh meshOf(int64_t pp, int64_t dp, int64_t mb, int64_t tp) {
  using enum Axis;
  return makeMesh({{Pipeline, pp}, {Data, dp}, {Microbatch, mb}, {Tensor, tp}});
}

constexpr Coordinates pointAt(int64_t pp, int64_t dp, int64_t mb, int64_t tp) {
  Coordinates point{pp, dp, mb};
  point[indexOf(Axis::Tensor)] = tp;
  return point;
}

} // namespace oslo::program

#endif // OSLO_TEST_UNIT_RUNTIME_MESHES_H
