// The operations of the fa4_host dialect.

#ifndef FA4_DIALECT_HOST_IR_HOSTOPS_TD
#define FA4_DIALECT_HOST_IR_HOSTOPS_TD

include "fa4/Dialect/Host/IR/HostDialect.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"

class Host_Op<string mnemonic, list<Trait> traits = []>
    : Op<Host_Dialect, mnemonic, traits>;

def Host_LaunchOp : Host_Op<"launch", [
    AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>,
    RangedTypesMatchWith<"results are typed as the outputs",
                         "outputs", "results", "$_self">]> {
  let summary = "Runs a kernel over a number of work items";
  let description = [{
    The kernel reads `inputs` and writes every element of the results, whose
    shapes are those of `outputs`. The grid has one CTA for each item or, when
    `persistent`, at most one for each SM. No items, no launch. With
    `cleared`, the results start as zeros and the kernel updates them.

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
    OptionalAttr<Host_AbiAttr>:$abi);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let builders = [
    OpBuilder<(ins "SymbolRefAttr":$kernel, "Value":$items,
                   "ValueRange":$inputs, "ValueRange":$outputs)>];
  let assemblyFormat = [{
    (`persistent` $persistent^)? (`cleared` $cleared^)?
    $kernel `items` `(` $items `)`
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    `outs` `(` $outputs `:` type($outputs) `)` (`abi` $abi^)? attr-dict
  }];
  let extraClassDeclaration = [{
    /// The inputs and then the outputs, as a `ParamAttr` numbers them.
    OperandRange getTensors() { return getOperands().drop_front(); }
  }];
  let hasVerifier = 1;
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
