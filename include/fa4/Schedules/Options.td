// The options of a pass that selects schedules.

#ifndef FA4_SCHEDULES_OPTIONS_TD
#define FA4_SCHEDULES_OPTIONS_TD

include "mlir/Pass/PassBase.td"

defvar ScheduleOptions = [
  Option<"chip", "chip", "std::string", [{"sm_100a"}], "The chip to compile for">,
  Option<"tuningTable", "tuning-table", "std::string", "",
         "The path of a tuning table, which amends the built-in schedules">,
  Option<"listChoices", "list-choices", "bool", "false",
         "Give each kernel's entry for a tuning table, in a remark">
];

#endif // FA4_SCHEDULES_OPTIONS_TD
