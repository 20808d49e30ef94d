//===- Size.h - Sizes as people write them ----------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_SIZE_H
#define OSLO_RUNTIME_SUPPORT_SIZE_H

#include <cstdint>
#include <optional>
#include <string_view>

namespace oslo::runtime {

/// Reads "70GiB", "1.5 gb" or "4096". KiB to TiB are powers of 1024, and KB to
/// TB powers of 1000.
std::optional<int64_t> parseSize(std::string_view text);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_SIZE_H
