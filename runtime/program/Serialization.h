//===- Serialization.h - A program as bytes ---------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROGRAM_SERIALIZATION_H
#define OSLO_RUNTIME_PROGRAM_SERIALIZATION_H

#include "runtime/program/Program.h"

#include <string_view>

namespace oslo::program {

/// Equal programs give equal bytes.
std::string serialize(const Program &program);

/// Throws `runtime::Error` on another `kFormatVersion`, or on malformed bytes.
/// The values of tables stay in `bytes`, and keep their `owner` alive.
Program deserialize(std::string_view bytes,
                    std::shared_ptr<const void> owner = {});

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_SERIALIZATION_H
