//===- CallTest.cpp - Functions and calls ---------------------------------===//

#include "KernelTest.h"

namespace {

/// The sum of 1 to n, which returns early for 0.
const std::string triangle = R"(
    .func (.param .b32 sum) triangle(.param .b32 n) {
      .reg .b32 %r<2>; .reg .pred %p;
      ld.param.b32 %r0, [n];
      st.param.b32 [sum], 0;
      setp.eq.b32 %p, %r0, 0;
      @%p ret;
      mov.b32 %r1, 0;
    LOOP:
      add.u32 %r1, %r1, %r0;
      sub.u32 %r0, %r0, 1;
      setp.ne.b32 %p, %r0, 0;
      @%p bra LOOP;
      st.param.b32 [sum], %r1;
      ret;
    })";

/// Leaves function(%r0) in %r0, or 99 if the guard is false.
std::string call(const std::string &function, const std::string &guard = "") {
  return ptx(R"({ .param .b32 a; .param .b32 b;
                  st.param.b32 [a], %r0; st.param.b32 [b], 99;
                  $1 call (b), $0, (a);
                  ld.param.b32 %r0, [b]; })",
             function, guard);
}

using CallTest = KernelTest;

TEST_F(CallTest, LanesCallAndReturnApart) {
  declarations = triangle;
  ASSERT_EQ(run("mov.b32 %r0, %t; setp.eq.b32 %p0, %t, 5;" +
                call("triangle", "@!%p0") + "st.b32 [%mine], %r0;"),
            Success);
  for (uint32_t lane = 0; lane < 32; ++lane)
    EXPECT_EQ(out[lane], lane == 5 ? 99 : lane * (lane + 1) / 2);
}

TEST_F(CallTest, FunctionsCallThoseDefinedLater) {
  declarations = ptx(R"(.func (.param .b32 sum) triangle(.param .b32 n);
                        .func (.param .b32 y) twice(.param .b32 x) {
                          .reg .b32 %r0;
                          ld.param.b32 %r0, [x]; $0 $0 st.param.b32 [y], %r0;
                        } $1)",
                     call("triangle"), triangle);
  ASSERT_EQ(run("mov.b32 %r0, 4; bra CALL; trap; CALL:" + call("twice") +
                "bra END; trap; END: st.b32 [%mine], %r0;"),
            Success);
  EXPECT_EQ(out[0], 55U);
}

TEST_F(CallTest, BadCallsAreRefused) {
  declarations = triangle + ".func loop() { call loop; }";
  EXPECT_TRUE(fails(InvalidPtx, "nothing defines the function 'f'", "call f;"));
  EXPECT_TRUE(fails(InvalidPtx, "recursion", "call.uni loop, ();"));
  EXPECT_TRUE(
      fails(InvalidPtx, "2 results and parameters, got 0", "call triangle;"));
  EXPECT_TRUE(fails(InvalidPtx, "'sum' needs a .param variable of 4 bytes",
                    "call (%r0), triangle, (%r1);"));

  declarations = ".func f0() {}";
  for (int depth = 1; depth < 30; ++depth)
    declarations +=
        ptx(".func f$0() { call f$1; call f$1; }", depth, depth - 1);
  EXPECT_TRUE(fails(InvalidPtx, "too large", "call f29;"));
}

} // namespace
