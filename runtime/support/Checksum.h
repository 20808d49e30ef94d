//===- Checksum.h - CRC-32C -------------------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_CHECKSUM_H
#define OSLO_RUNTIME_SUPPORT_CHECKSUM_H

#include <cstdint>
#include <string_view>

namespace oslo::runtime {

/// Goes on from `earlier`, the checksum of the bytes before these.
uint32_t checksum(std::string_view bytes, uint32_t earlier = 0);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_CHECKSUM_H
