oslo_unit_test(KernelTimesTest KernelTimesTest.cpp LINKS OsloPlan)
oslo_unit_test(PlanInputsTest PlanInputsTest.cpp LINKS OsloPlanInputs)
oslo_unit_test(SplitsTest SplitsTest.cpp LINKS OsloPasses)
oslo_unit_test(SearchTest ExhaustiveTest.cpp SearchTest.cpp LINKS OsloPasses)
target_compile_definitions(SearchTest PRIVATE
  OSLO_EXAMPLES="${PROJECT_SOURCE_DIR}/docs/examples")
oslo_unit_test(GridTest GridTest.cpp LINKS OsloPasses)
target_compile_definitions(GridTest PRIVATE
  OSLO_EXAMPLES="${PROJECT_SOURCE_DIR}/docs/examples")
oslo_unit_test(NetworkTest NetworkTest.cpp LINKS OsloPlan OsloProgram)
oslo_unit_test(StreamsTest CoarseningTest.cpp StreamsTest.cpp LINKS OsloPlan)
