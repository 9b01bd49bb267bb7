// Schedule attributes, and the checks that need no kernel.

#include "fa4/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4::tile;

static void flatten(ArrayAttr list, SmallVectorImpl<Attribute> &names) {
  for (Attribute element : list) {
    if (auto group = dyn_cast<ArrayAttr>(element))
      flatten(group, names);
    else
      names.push_back(element);
  }
}

static FailureOr<ArrayAttr> parseNames(AsmParser &parser) {
  ArrayAttr list;
  if (parser.parseAttribute(list))
    return failure();
  SmallVector<Attribute> names;
  flatten(list, names);
  return parser.getBuilder().getArrayAttr(names);
}

template <typename Kind>
static FailureOr<std::optional<Kind>> parseKind(AsmParser &parser) {
  FailureOr<Kind> kind = FieldParser<Kind>::parse(parser);
  if (failed(kind))
    return failure();
  return std::optional(*kind);
}

#define GET_ATTRDEF_CLASSES
#include "fa4/Dialect/Tile/IR/TileAttrs.cpp.inc"

void TileDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "fa4/Dialect/Tile/IR/TileAttrs.cpp.inc"
      >();
}

using ErrorFn = function_ref<InFlightDiagnostic()>;

template <typename Element>
static LogicalResult verifyList(ErrorFn emitError, StringRef field,
                                ArrayAttr list, StringRef elements) {
  if (!list)
    return success();
  for (Attribute element : list)
    if (!isa<Element>(element))
      return emitError() << "expected '" << field << "' to list " << elements
                         << ", got " << element;
  return success();
}

static LogicalResult verifyRange(ErrorFn emitError, StringRef field,
                                 std::optional<int64_t> value, int64_t least,
                                 int64_t most, int64_t step = 1) {
  if (!value || (*value >= least && *value <= most && *value % step == 0))
    return success();
  InFlightDiagnostic diag = emitError();
  diag << "expected '" << field << "' to be ";
  if (step > 1)
    diag << "a multiple of " << step << " ";
  return diag << "from " << least << " to " << most << ", got " << *value;
}

static bool needsIssuer(std::optional<MmaKind> mma,
                        std::optional<CopyKind> copy) {
  return mma == MmaKind::Tcgen05 || copy == CopyKind::Tma;
}

static bool isIssuer(int64_t warps, bool computes, std::optional<MmaKind> mma,
                     std::optional<CopyKind> copy) {
  return warps == 1 && !computes && (!mma || mma == MmaKind::Tcgen05) &&
         (!copy || copy == CopyKind::Tma);
}

bool RoleAttr::isIssuer() const {
  return ::isIssuer(getWarps(), getComputes(), getMma(), getCopy());
}

LogicalResult RoleAttr::verify(ErrorFn emitError, StringAttr, int64_t warps,
                               int64_t registers, ArrayAttr steps,
                               ArrayAttr lagging, bool pingPong, bool computes,
                               ArrayAttr turn, ArrayAttr holds,
                               std::optional<MmaKind> mma,
                               std::optional<CopyKind> copy,
                               int64_t columnWarps) {
  if (failed(verifyRange(emitError, "warps", warps, 1, 16)) ||
      failed(verifyRange(emitError, "registers", registers, 24, 256, 8)) ||
      failed(verifyList<StringAttr>(emitError, "steps", steps, "names")) ||
      failed(verifyList<StringAttr>(emitError, "holds", holds, "names")))
    return failure();
  if (needsIssuer(mma, copy) && !::isIssuer(warps, computes, mma, copy))
    return emitError() << "expected a role that uses tcgen05 or tma to have "
                          "one warp, and to compute nothing in registers";
  if (columnWarps < 1 || warps % columnWarps != 0)
    return emitError() << "expected 'column_warps' to divide the role's "
                       << warps << " warps, got " << columnWarps;
  for (Attribute step : lagging ? lagging.getValue() : ArrayRef<Attribute>())
    if (!llvm::is_contained(steps, step))
      return emitError() << "expected lagging step " << step
                         << " to be in 'steps'";
  auto isStep = [&](Attribute name) { return llvm::is_contained(steps, name); };
  if (turn && (!pingPong || turn.size() != 2 || !llvm::all_of(turn, isStep)))
    return emitError() << "expected 'turn' to be the first and last of a "
                          "'ping_pong' role's steps that it covers, got "
                       << turn;
  if (pingPong && (warps < 8 || warps % 4 != 0))
    return emitError() << "expected two or more whole warpgroups for "
                          "'ping_pong', got "
                       << warps << " warps";
  return success();
}

LogicalResult RingAttr::verify(ErrorFn emitError, ArrayAttr members,
                               int64_t depth, bool) {
  if (failed(verifyList<StringAttr>(emitError, "members", members, "names")))
    return failure();
  return verifyRange(emitError, "depth", depth, 1, 16);
}

LogicalResult ScheduleAttr::verify(
    ErrorFn emitError, StringAttr, std::optional<int64_t> rows,
    std::optional<int64_t> keys, BoolAttr, BoolAttr, ArrayAttr swapAb,
    std::optional<int64_t> parts, BoolAttr, BoolAttr, BoolAttr,
    std::optional<int64_t> cluster, std::optional<int64_t> earlyColumns,
    std::optional<int64_t> rescaleSlack, std::optional<int64_t> polynomial,
    BoolAttr, BoolAttr, ArrayAttr roles, ArrayAttr rings,
    ArrayAttr alternatives, std::optional<int64_t> speed) {
  return success(
      succeeded(verifyRange(emitError, "speed", speed, 1, 1000)) &&
      succeeded(verifyList<StringAttr>(emitError, "alternatives", alternatives,
                                       "names")) &&
      succeeded(verifyRange(emitError, "rows", rows, 8, 512, 8)) &&
      succeeded(verifyRange(emitError, "keys", keys, 16, 256, 16)) &&
      succeeded(verifyRange(emitError, "parts", parts, 1, kMaxParts)) &&
      succeeded(verifyRange(emitError, "cluster", cluster, 1, 2)) &&
      succeeded(
          verifyRange(emitError, "early_columns", earlyColumns, 0, 224, 32)) &&
      // Probabilities reach 2^slack and must fit f16.
      succeeded(verifyRange(emitError, "rescale_slack", rescaleSlack, 0, 15)) &&
      succeeded(verifyRange(emitError, "polynomial", polynomial, 0, 128,
                            kColumnGroup)) &&
      succeeded(
          verifyList<StringAttr>(emitError, "swap_ab", swapAb, "names")) &&
      succeeded(verifyList<RoleAttr>(emitError, "roles", roles, "roles")) &&
      succeeded(verifyList<RingAttr>(emitError, "rings", rings, "rings")));
}

void Schedule::amend(ScheduleAttr attr) {
  if (!attr)
    return;
  auto take = [](auto &field, auto value) {
    if (value)
      field = value;
  };
  take(name, attr.getName());
  take(rows, attr.getRows());
  take(keys, attr.getKeys());
  take(packHeads, attr.getPackHeads());
  take(splitKeys, attr.getSplitKeys());
  take(swapAb, attr.getSwapAb());
  take(parts, attr.getParts());
  take(persistent, attr.getPersistent());
  take(dynamic, attr.getDynamic());
  take(overlapItems, attr.getOverlapItems());
  take(cluster, attr.getCluster());
  take(earlyColumns, attr.getEarlyColumns());
  take(rescaleSlack, attr.getRescaleSlack());
  take(polynomial, attr.getPolynomial());
  take(l2Order, attr.getL2Order());
  take(l2Hints, attr.getL2Hints());
  take(roles, attr.getRoles());
  take(rings, attr.getRings());
  take(alternatives, attr.getAlternatives());
  take(speed, attr.getSpeed());
}

ScheduleAttr Schedule::toAttr(MLIRContext *context) const {
  return ScheduleAttr::get(context, name, rows, keys, packHeads, splitKeys,
                           swapAb, parts, persistent, dynamic, overlapItems,
                           cluster, earlyColumns, rescaleSlack, polynomial,
                           l2Order, l2Hints, roles, rings, alternatives, speed);
}

LogicalResult Schedule::verify(ErrorFn emitError) const {
  return ScheduleAttr::verify(
      emitError, name, rows, keys, packHeads, splitKeys, swapAb, parts,
      persistent, dynamic, overlapItems, cluster, earlyColumns, rescaleSlack,
      polynomial, l2Order, l2Hints, roles, rings, alternatives, speed);
}

bool Schedule::isPerWarp() const {
  return roles && roles.size() == 1 &&
         cast<RoleAttr>(roles[0]).getWarps() == 1 &&
         !cast<RoleAttr>(roles[0]).isIssuer();
}

RoleAttr Schedule::findRole(StringRef step) const {
  if (roles)
    for (auto role : roles.getAsRange<RoleAttr>())
      if (llvm::is_contained(role.getSteps().getAsValueRange<StringAttr>(),
                             step))
        return role;
  return nullptr;
}

SmallVector<StringAttr> Schedule::getAnchors() const {
  SmallVector<StringAttr> anchors;
  auto add = [&](ArrayAttr names) {
    if (names)
      llvm::append_range(anchors, names.getAsRange<StringAttr>());
  };
  add(swapAb);
  if (roles) {
    for (auto role : roles.getAsRange<RoleAttr>()) {
      add(role.getSteps());
      add(role.getHolds());
    }
  }
  if (rings)
    for (auto ring : rings.getAsRange<RingAttr>())
      add(ring.getMembers());
  return anchors;
}

void mlir::fa4::tile::setSchedule(KernelOp kernel, const Schedule &schedule) {
  ScheduleAttr attr = schedule.toAttr(kernel.getContext());
  bool isEmpty = attr == Schedule().toAttr(kernel.getContext());
  kernel.setScheduleAttr(isEmpty ? nullptr : attr);
}
