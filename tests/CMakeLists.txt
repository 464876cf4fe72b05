find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

add_custom_target(unit_tests)

# A program finds the shipped recipes and mods one folder above its own, which for a test is the build folder.
foreach(folder recipes mods)
  file(CREATE_LINK ${CMAKE_SOURCE_DIR}/${folder} ${CMAKE_BINARY_DIR}/${folder} SYMBOLIC)
endforeach()

# One test program for each library, made of the folder of the same name.
foreach(name core platform daemon agent cli)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE sparkd_${name} GTest::gmock_main rapidcheck)
  sparkd_unite(${name}_test)
  add_dependencies(unit_tests ${name}_test)
  # Each half of a program's tests is a process of its own, so that ctest can use two cores to the end.
  foreach(shard 0 1)
    add_test(NAME ${name}-${shard} COMMAND ${name}_test --gtest_brief=1)
    set_tests_properties(${name}-${shard} PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${shard}")
  endforeach()
endforeach()

# The tests of platform are a single unit, for which precompiling would not pay.
sparkd_precompile(test_headers TARGETS core_test daemon_test agent_test cli_test HEADERS <gmock/gmock.h>)
target_link_libraries(test_headers PRIVATE GTest::gmock)

# scripts/fuzz builds its own. This keeps the file compiled and linted.
add_library(fuzz_targets OBJECT fuzz/parsers.cc)
target_link_libraries(fuzz_targets PRIVATE sparkd_core)
add_dependencies(unit_tests fuzz_targets)
