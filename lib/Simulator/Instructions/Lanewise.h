//===- Lanewise.h - Instructions that are a function per lane -------------===//
//
//   lanewise(d, [](uint32_t a, uint32_t b) { return a & b; });
//
// takes a 32-bit destination and two 32-bit sources from the decoder and binds
// a vectorized loop over the lanes. The function also runs on inactive lanes,
// so it must be defined for every input.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_INSTRUCTIONS_LANEWISE_H
#define FA4_SIMULATOR_INSTRUCTIONS_LANEWISE_H

#include "Instructions/Decoder.h"
#include "Support/HostCpu.h"

#include <utility>

namespace fa4sim {
namespace detail {

template <typename Function, typename Result, typename... Arguments>
class Lanewise : public Operation {
public:
  Lanewise(Decoder &d, Fit fit, Function function)
      : function(function),
        target(d.destination(d.next(), registerBits<Result>, fit)),
        sources{takeSource<Arguments>(d, fit)...} {}

  [[gnu::flatten]] Flow execute(Step &step) const override {
    return run(step, std::index_sequence_for<Arguments...>());
  }

protected:
  template <size_t... Index>
  [[gnu::always_inline]] Flow run(Step &step,
                                  std::index_sequence<Index...>) const {
    constexpr unsigned slots = sizeof(Result) == 8 ? 2 : 1;
    // Local copies, so that the compiler sees that nothing aliases.
    Lanes result[slots];
    const Function local = function;
    const Lanes *inputs[] = {step.registers + sources[Index].slot...};
#pragma GCC unroll 1
    for (unsigned lane = 0; lane < warpSize; ++lane)
      FA4SIM_INLINE_CALLS writeLane(
          result, lane,
          local(read<Arguments>(inputs[Index], sources[Index], lane)...));
    for (unsigned slot = 0; slot < slots; ++slot)
      copyLanes(step.registers[target + slot], result[slot], step.active);
    return Flow::Next;
  }

private:
  template <typename T>
  static PredicateSource takeSource(Decoder &d, Fit fit) {
    Type type = Decoder::rawType(registerBits<T>);
    if (std::is_floating_point_v<T>)
      type.kind = Type::Float;
    const ptx::Operand &operand = d.next();
    return {d.source(operand, type, fit), operand.negated};
  }

  template <typename T>
  static T read(const Lanes *input, PredicateSource source, unsigned lane) {
    if constexpr (std::is_same_v<T, bool>)
      return readLane<bool>(input, lane) != source.negated;
    else
      return readLane<T>(input, lane);
  }

  Function function;
  Slot target;
  PredicateSource sources[sizeof...(Arguments)];
};

template <typename Function, typename Result, typename... Arguments>
class LanewiseAvx2 final : public Lanewise<Function, Result, Arguments...> {
public:
  using Lanewise<Function, Result, Arguments...>::Lanewise;

  FA4SIM_AVX2 [[gnu::flatten]] Flow execute(Step &step) const override {
    return this->run(step, std::index_sequence_for<Arguments...>());
  }
};

template <typename Function, typename Result, typename... Arguments>
Operation *makeLanewise(Decoder &d, Fit fit, Function function,
                        Result (Function::*)(Arguments...) const) {
  if (hostHasAvx2())
    return new LanewiseAvx2<Function, Result, Arguments...>(d, fit, function);
  return new Lanewise<Function, Result, Arguments...>(d, fit, function);
}

} // namespace detail

template <typename Function>
void lanewise(Decoder &d, Function function, Fit fit = Fit::Exact) {
  d.instruction.operation.reset(
      detail::makeLanewise(d, fit, function, &Function::operator()));
}

/// Calls `visit` with a value of the unsigned type as wide as `type`.
template <typename Visit>
void withWidth(Decoder &d, Type type, Visit visit) {
  if (type.bits == 16)
    return visit(uint16_t{});
  if (type.bits == 32)
    return visit(uint32_t{});
  if (type.bits == 64)
    return visit(uint64_t{});
  d.refuse("expected a type of 16, 32 or 64 bits");
}

/// Takes an integer type for an operation that ignores signedness.
template <typename Visit>
void withUnsignedType(Decoder &d, Visit visit) {
  Type type = d.takeType();
  if (!type.isInteger())
    d.refuse("expected an integer type");
  withWidth(d, type, visit);
}

/// Takes an integer type and calls `visit` with a value of it.
template <typename Visit>
void withIntegerType(Decoder &d, Visit visit) {
  bool isSigned = d.peekType().kind == Type::Signed;
  withUnsignedType(d, [&]<typename T>(T) {
    if (isSigned)
      visit(std::make_signed_t<T>{});
    else
      visit(T{});
  });
}

/// Runs the operation bound so far under a rounding mode of the host.
void applyRounding(Decoder &d, Rounding rounding);

/// Makes the operation bound so far count towards ex2_under_other_mma.
void countOverlapWithMma(Decoder &d);

/// Repeats T once for each element of a pack.
template <size_t, typename T>
using Repeat = T;

/// The two-operand min or max, of floats of any width.
template <bool IsMax>
struct Extremum {
  explicit Extremum(Decoder &d)
      : propagatesNaN(d.accept("NaN")), multipliesSigns(d.accept("xorsign")) {
    if (multipliesSigns)
      d.expect("abs");
  }

  template <typename T>
  T operator()(T a, T b) const {
    if (!multipliesSigns)
      return extremum(a, b, IsMax, propagatesNaN);
    T magnitude = extremum(std::abs(a), std::abs(b), IsMax, propagatesNaN);
    bool isNegative = std::signbit(a) != std::signbit(b);
    return isNegative && !std::isnan(magnitude) ? -magnitude : magnitude;
  }

  bool propagatesNaN, multipliesSigns;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_INSTRUCTIONS_LANEWISE_H
