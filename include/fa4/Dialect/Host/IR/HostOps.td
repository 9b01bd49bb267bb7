// The operations of the fa4_host dialect.

#ifndef FA4_DIALECT_HOST_IR_HOSTOPS_TD
#define FA4_DIALECT_HOST_IR_HOSTOPS_TD

include "fa4/Dialect/Host/IR/HostDialect.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Host_Op<string mnemonic, list<Trait> traits = []>
    : Op<Host_Dialect, mnemonic, traits>;

def Host_LaunchOp : Host_Op<"launch", [
    AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>,
    RangedTypesMatchWith<"results are typed as the outputs",
                         "outputs", "results", "$_self">]> {
  let summary = "Runs a kernel over a number of work items";
  let description = [{
    The kernel reads `inputs` and updates the results, which start as `outputs`
    or, with `cleared`, as zeros: all of them, or the first `clears`. The grid has
    one CTA for each item or, when `persistent`, at most `ctas_per_sm` for each SM, in
    whole clusters. No items, no launch.
    With -1 items, the tensors are not even checked against the kernel.
    A `dependent` launch may start before the one ahead of it has finished.

    | An output that is           | Costs                                     |
    |-----------------------------|-------------------------------------------|
    | a `tensor.empty`            | nothing                                   |
    | a launch's result, last use | nothing: the two share memory             |
    | anything else               | a copy, unless the caller passes one      |
    |                             | tensor as both the argument and the result|

    `abi` appears once the kernel has been lowered and its parameters are known.

    ```mlir
    %o = fa4_host.launch @fa4_kernels::@copy items(%n)
        ins(%x : tensor<?xf32>) outs(%empty : tensor<?xf32>)
    ```
  }];
  let arguments = (ins
    SymbolRefAttr:$kernel,
    Index:$items,
    Variadic<AnyRankedTensor>:$inputs,
    Variadic<AnyRankedTensor>:$outputs,
    UnitAttr:$persistent,
    UnitAttr:$cleared,
    OptionalAttr<Host_AbiAttr>:$abi,
    UnitAttr:$dependent,
    DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$ctas_per_sm,
    OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$clears);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let builders = [
    OpBuilder<(ins "SymbolRefAttr":$kernel, "Value":$items,
                   "ValueRange":$inputs, "ValueRange":$outputs)>];
  let assemblyFormat = [{
    (`persistent` $persistent^)? (`cleared` $cleared^)? (`dependent` $dependent^)?
    $kernel `items` `(` $items `)`
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    `outs` `(` $outputs `:` type($outputs) `)` (`abi` $abi^)? attr-dict
  }];
  let extraClassDeclaration = [{
    /// The inputs and then the outputs, as a `ParamAttr` numbers them.
    OperandRange getTensors() { return getOperands().drop_front(); }
    bool isCleared(uint64_t output) {
      return getCleared() && output < getClears().value_or(UINT64_MAX);
    }
  }];
  let hasVerifier = 1;
}

def Host_SmCountOp : Host_Op<"sm_count", [Pure]> {
  let summary = "The number of SMs of the device";
  let description = [{
    Asks the calling thread's driver about the device that the function's first
    argument is on. Shapes and numbers of items may depend on the answer.

    ```mlir
    %n = fa4_host.sm_count : index
    ```
  }];
  let results = (outs Index:$count);
  let builders = [
    OpBuilder<(ins), [{ $_state.addTypes($_builder.getIndexType()); }]>];
  let assemblyFormat = "attr-dict `:` type($count)";
}

def Host_IsAlignedOp : Host_Op<"is_aligned", [Pure]> {
  let summary = "Whether TMA can read an argument of the function, or a view of one";
  let description = [{
    Only numbers of items may depend on the answer.

    ```mlir
    %suits = fa4_host.is_aligned %bias : tensor<?x?xbf16>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$tensor);
  let results = (outs I1:$result);
  let builders = [
    OpBuilder<(ins "Value":$tensor), [{
      build($_builder, $_state, $_builder.getI1Type(), tensor);
    }]>];
  let assemblyFormat = "$tensor attr-dict `:` type($tensor)";
}

def Host_RequireEqualOp : Host_Op<"require_equal"> {
  let summary = "Checks at run time that two extents agree";
  let description = [{
    If they differ, the function launches nothing and returns an error that
    gives both names and both values.

    ```mlir
    fa4_host.require_equal %a, %b, "k's batch", "q's batch"
    ```
  }];
  let arguments = (ins Index:$actual, Index:$expected,
                       StrAttr:$actualName, StrAttr:$expectedName);
  let assemblyFormat = [{
    $actual `,` $expected `,` $actualName `,` $expectedName attr-dict
  }];
}

#endif // FA4_DIALECT_HOST_IR_HOSTOPS_TD
