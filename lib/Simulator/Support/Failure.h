//===- Failure.h - Errors and their messages ------------------------------===//

#ifndef FA4_SIMULATOR_SUPPORT_FAILURE_H
#define FA4_SIMULATOR_SUPPORT_FAILURE_H

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace fa4sim {

/// The CUresult codes that the simulator returns.
enum class Status : int { // NOLINT(performance-enum-size): the driver's ABI.
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  InvalidDevice = 101,
  InvalidContext = 201,
  NoBinaryForGpu = 209,
  InvalidPtx = 218,
  InvalidHandle = 400,
  NotFound = 500,
  IllegalAddress = 700,
  LaunchOutOfResources = 701,
  LaunchTimeout = 702,
  IllegalInstruction = 715,
  MisalignedAddress = 716,
  LaunchFailed = 719,
  NotSupported = 801,
  InvalidClusterSize = 912,
  Unknown = 999,
};

/// Thrown where a problem is found and turned into a status and a report at the
/// driver's boundary.
struct Failure : std::runtime_error {
  Failure(Status status, const std::string &message)
      : std::runtime_error(message), status(status) {}
  Status status;
};

std::string hex(uint64_t value);

/// Joins strings and integers.
template <typename... Pieces>
std::string concat(const Pieces &...pieces) {
  std::string text;
  auto append = [&text]<typename Piece>(const Piece &piece) {
    if constexpr (std::is_integral_v<Piece>)
      text += std::to_string(piece);
    else
      text += piece;
  };
  (append(pieces), ...);
  return text;
}

template <typename... Pieces>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Status status,
                                                 const Pieces &...pieces) {
  throw Failure(status, concat(pieces...));
}

/// Refuses a module because of what stands on one line of its text.
template <typename... Pieces>
[[noreturn]] void failAtLine(unsigned line, const Pieces &...pieces) {
  fail(Status::InvalidPtx, "PTX line ", line, ": ", pieces...);
}

} // namespace fa4sim

#endif // FA4_SIMULATOR_SUPPORT_FAILURE_H
