//===- HazardTest.cpp - Compares a sound kernel with broken ones ----------===//

#include "HazardTest.h"

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

template <typename Judge>
AssertionResult HazardTest::underEverySeed(const std::string &fragment,
                                           Judge judge) {
  const std::string roles = R"(.reg .pred %lead, %w0, %w1;
    mov.u32 %r0, %laneid; setp.eq.u32 %lead, %r0, 0;
    setp.eq.u32 %w0, %warp, 0; setp.eq.u32 %w1, %warp, 1;
    )";
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    fa4sim_reset_counters();
    AssertionResult verdict = judge(run(roles + fragment, threads, ctas));
    if (!verdict)
      return verdict << " (seed " << seed << ")";
  }
  return AssertionSuccess();
}

AssertionResult HazardTest::isClean(const std::string &fragment) {
  return underEverySeed(fragment, [](CUresult status) {
    if (status != Success)
      return AssertionFailure() << fa4sim_last_report();
    std::string warnings = fa4sim_warnings();
    return warnings.empty() ? AssertionSuccess()
                            : AssertionFailure() << warnings;
  });
}

AssertionResult HazardTest::isError(const std::string &text,
                                    const std::string &fragment) {
  return underEverySeed(fragment, [&](CUresult status) {
    return status == Success ? AssertionFailure() << "no error"
                             : reportHas(text);
  });
}

AssertionResult HazardTest::isWarning(const std::string &text,
                                      const std::string &fragment) {
  return underEverySeed(fragment, [&](CUresult status) {
    return status == Success ? warningsHave(text)
                             : AssertionFailure() << fa4sim_last_report();
  });
}

std::string HazardTest::edited(std::string fragment, const std::string &part,
                               const std::string &replacement) {
  return fragment.replace(fragment.find(part), part.size(), replacement);
}

std::string HazardTest::only(const std::string &predicate,
                             const std::string &body) {
  return ptx("{ @!$0 bra SKIP;\n$1\nSKIP: }\n", predicate, body);
}
