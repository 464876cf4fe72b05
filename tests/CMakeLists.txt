find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

add_custom_target(unit_tests)

# One test program for each library, made of the folder of the same name.
foreach(name core platform daemon agent cli)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE sparkd_${name} GTest::gmock_main rapidcheck)
  sparkd_unite(${name}_test)
  add_dependencies(unit_tests ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endforeach()

# scripts/fuzz builds its own. This keeps the file compiled and linted.
add_library(fuzz_targets OBJECT fuzz/parsers.cc)
target_link_libraries(fuzz_targets PRIVATE sparkd_core)
add_dependencies(unit_tests fuzz_targets)
