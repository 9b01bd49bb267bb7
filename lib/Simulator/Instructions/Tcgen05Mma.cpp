//===- Tcgen05Mma.cpp - Blackwell's MMA -----------------------------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"
#include "Machine/MatrixTile.h"

#include <variant>

namespace fa4sim {
namespace {

/// A row of A in tensor memory holds two elements in each column.
constexpr unsigned columnsOfA = mmaDepth / 2;

/// The instruction descriptor of kind::f16.
struct MmaShape {
  explicit MmaShape(uint32_t bits);

  /// M = 64 uses only the first half of each warp's lanes.
  unsigned rowsPerQuarter() const { return rows / warpsPerWarpgroup; }

  unsigned rows, columns;
  OperandFormat a, b;
};

MmaShape::MmaShape(uint32_t bits) {
  auto field = [bits](unsigned position, unsigned width) {
    return bits >> position & ((1U << width) - 1);
  };
  auto check = [bits](bool isValid, std::string_view rule) {
    if (!isValid)
      fail(Status::IllegalInstruction, "the instruction descriptor ", hex(bits),
           " is invalid: ", rule);
  };
  rows = field(24, 5) << 4;
  columns = field(17, 6) << 3;
  a = {field(7, 3) == 1, field(15, 1) == 1, field(13, 1) == 1};
  b = {field(10, 3) == 1, field(16, 1) == 1, field(14, 1) == 1};

  check(!field(0, 4) && !field(6, 1) && !field(23, 1) && !field(29, 3),
        "bits 0 to 3, 6, 23 and 29 to 31 must be clear");
  check(field(7, 3) <= 1 && field(10, 3) == field(7, 3),
        "A and B must both be f16 or both be bf16");
  check(rows == 64 || rows == 128, "M must be 64 or 128");
  check(columns >= 8 && columns <= maxMmaExtent, "N must be 8 to 256");
  if (field(4, 2) != 1)
    fail(Status::NotSupported, "the instruction descriptor ", hex(bits),
         " does not ask for an f32 accumulator, the only kind simulated");
}

/// One MMA, with the values that its operands had at issue.
struct Mma {
  /// Fails if it is not a valid MMA.
  MmaFootprint locate(TensorMemory &tensor, unsigned warp) const;
  void loadAFromTensorMemory(TensorMemory &tensor, TensorAddress address,
                             MatrixTile &tile) const;
  void run(Cta &cta) const;

  MmaShape shape;
  TensorAddress d;
  std::variant<MatrixDescriptor, TensorAddress> a;
  MatrixDescriptor b;
  bool accumulate;
};

MmaFootprint Mma::locate(TensorMemory &tensor, unsigned warp) const {
  auto use = [&](TensorAddress address, unsigned count) {
    if (address.lane != 0 && (shape.rows == 128 || address.lane != 16))
      fail(Status::IllegalAddress, "a matrix with M = ", shape.rows,
           " cannot start at tensor-memory lane ", address.lane);
    tensor.access(address.column, count);
    return TensorMemory::columnRange(address.column, count);
  };
  MmaFootprint footprint{warp, shape.rows, d.lane, {}, use(d, shape.columns)};
  if (const auto *address = std::get_if<TensorAddress>(&a)) {
    if (shape.a.isTransposed)
      fail(Status::IllegalInstruction, "A in tensor memory must be K-major");
    footprint.a = use(*address, columnsOfA);
    if (address->lane != d.lane)
      fail(Status::IllegalAddress, "A and D must start at the same lane, got ",
           address->lane, " and ", d.lane);
  }
  return footprint;
}

void Mma::loadAFromTensorMemory(TensorMemory &tensor, TensorAddress address,
                                MatrixTile &tile) const {
  const uint32_t *cells = tensor.access(address.column, columnsOfA);
  size_t rows = shape.rowsPerQuarter();
  OperandFormat format = shape.a;
  for (size_t k = 0; k < mmaDepth; ++k)
    for (size_t quarter = 0; quarter < warpsPerWarpgroup; ++quarter) {
      const uint32_t *pairs = cells + k / 2 * TensorMemory::lanes +
                              quarter * warpSize + address.lane;
      for (size_t row = 0; row < rows; ++row)
        tile.values[k][quarter * rows + row] =
            format.decode(pairs[row] >> (k % 2 * 16));
    }
}

void Mma::run(Cta &cta) const {
  MatrixTile left, right;
  if (const auto *address = std::get_if<TensorAddress>(&a))
    loadAFromTensorMemory(cta.tensor, *address, left);
  else
    loadTile(cta.shared, std::get<MatrixDescriptor>(a), shape.a, shape.rows,
             left);
  loadTile(cta.shared, b, shape.b, shape.columns, right);

  uint32_t *cells = cta.tensor.access(d.column, shape.columns) + d.lane;
  unsigned rows = shape.rowsPerQuarter();
  for (size_t quarter = 0; quarter < warpsPerWarpgroup; ++quarter)
    multiplyTiles(
        left, quarter * rows, right,
        {cells + quarter * warpSize, TensorMemory::lanes, rows, shape.columns},
        accumulate);
  cta.launch.counters.mmaFlops +=
      uint64_t{2} * shape.rows * shape.columns * mmaDepth;
}

AsyncQueue &tensorCoreQueue(const Step &step) {
  return step.cta.async.queue(Unit::TensorCore, step.warp.index);
}

void issue(const Step &step, const Mma &mma) {
  Cta &cta = step.cta;
  MmaFootprint footprint = mma.locate(cta.tensor, step.warp.index);
  if (cta.checksHazards())
    for (const MmaFootprint &unfinished : cta.unfinishedMmas)
      footprint.checkMayFollow(unfinished);
  auto entry = cta.unfinishedMmas.insert(cta.unfinishedMmas.end(), footprint);
  step.issue(tensorCoreQueue(step), [&cta, mma, entry] {
    mma.run(cta);
    cta.unfinishedMmas.erase(entry);
  });
}

/// Takes the optional mask of output lanes to leave alone.
std::vector<Slot> takeDisabledLanes(Decoder &d) {
  std::vector<Slot> words;
  if (d.peek().kind == ptx::Operand::Kind::Vector)
    for (const ptx::Operand &word : d.nextVector(4))
      words.push_back(d.source(word, Decoder::rawType(32)));
  return words;
}

void decodeMma(Decoder &d) {
  d.require(Feature::BlackwellSpecific);
  d.expect("cta_group::1");
  d.expect("kind::f16");
  d.accept("collector::a::discard");
  Address accumulator = d.address(Space::Generic);
  bool isAInTensorMemory = d.peek().kind == ptx::Operand::Kind::Address;
  Address a = isAInTensorMemory ? d.address(Space::Generic)
                                : Address{.base = d.source(64), .isWide = true};
  Slot b = d.source(64), shape = d.source(32);
  std::vector<Slot> disabledLanes = takeDisabledLanes(d);
  PredicateSource accumulate = d.predicate();

  d.bind([=](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      for (Slot word : disabledLanes)
        if (step.read<uint32_t>(word, lane))
          fail(Status::NotSupported, "disabled output lanes are not simulated");
      uint64_t aBits = step.evaluate(a, lane);
      using Source = decltype(Mma::a);
      issue(step,
            {MmaShape(step.read<uint32_t>(shape, lane)),
             TensorAddress(step.evaluate(accumulator, lane)),
             isAInTensorMemory ? Source(TensorAddress(aBits))
                               : Source(MatrixDescriptor::fromTcgen05(aBits)),
             MatrixDescriptor::fromTcgen05(step.read<uint64_t>(b, lane)),
             step.read<bool>(accumulate.slot, lane) != accumulate.negated});
    });
  });
}

// A warp's queue is in order, so the arrival follows all its earlier MMAs.
void decodeCommit(Decoder &d) {
  d.require(Feature::BlackwellSpecific);
  d.expect("cta_group::1");
  d.expect("mbarrier::arrive::one");
  d.expect("b64");
  Address barrier = d.address(d.acceptSpace());
  d.bind([barrier](Step &step) {
    Cta &cta = step.cta;
    forEachLane(step.active, [&](unsigned lane) {
      // Compilers pass a shared address even without naming the state space.
      uint32_t address = step.evaluate(barrier, lane);
      step.issue(tensorCoreQueue(step), [&cta, address] {
        cta.checkSharedMemoryIsLive();
        cta.arriveOnMBarrier(address, 1);
      });
    });
  });
}

} // namespace

InstructionTable tensorCoreInstructions() {
  return {{"tcgen05.mma", decodeMma}, {"tcgen05.commit", decodeCommit}};
}

} // namespace fa4sim
