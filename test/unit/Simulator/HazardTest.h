//===- HazardTest.h - Compares a sound kernel with broken ones ------------===//

#ifndef FA4_SIMULATOR_HAZARDTEST_H
#define FA4_SIMULATOR_HAZARDTEST_H

#include "KernelTest.h"

/// A verdict counts only if every seed gives it. Fragments also have %lead, for
/// lane 0 of each warp, and %w0 and %w1, for the first two warps of each CTA.
class HazardTest : public KernelTest {
protected:
  testing::AssertionResult isClean(const std::string &fragment);
  /// These check that the report contains `text`, such as "[race]".
  testing::AssertionResult isError(const std::string &text,
                                   const std::string &fragment);
  testing::AssertionResult isWarning(const std::string &text,
                                     const std::string &fragment);

  /// `fragment` with the first `part` replaced.
  static std::string edited(std::string fragment, const std::string &part,
                            const std::string &replacement = "");
  /// Runs `body` in the threads for which the predicate holds.
  static std::string only(const std::string &predicate,
                          const std::string &body);

  unsigned threads = 64, ctas = 1;

private:
  template <typename Judge>
  testing::AssertionResult underEverySeed(const std::string &fragment,
                                          Judge judge);
};

#endif // FA4_SIMULATOR_HAZARDTEST_H
