# Most of a file's compile time goes to parsing the same headers. These two functions parse them less often.

# Compiles the files of each subfolder as one unit, so names that are private to a file must differ within its subfolder.
# CMake's own unity files hold absolute paths, with which ccache would find nothing in another clone.
function(sparkd_unite target)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    get_source_file_property(alone ${source} SKIP_UNITY_BUILD_INCLUSION)
    if(alone)
      list(APPEND units ${source})
      continue()
    endif()
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${CMAKE_SOURCE_DIR})
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} name)
    list(APPEND names ${name})
    string(APPEND text_of_${name} "#include \"${source}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES names)
  foreach(name ${names})
    file(CONFIGURE OUTPUT units/${name}.cc CONTENT "${text_of_${name}}")
    list(APPEND units ${CMAKE_CURRENT_BINARY_DIR}/units/${name}.cc)
  endforeach()
  set_target_properties(${target} PROPERTIES SOURCES "${units}")
endfunction()

# Precompiles once, for all the TARGETS, the headers that nearly every unit parses, and any more HEADERS. A header that
# is rich in templates, such as nlohmann's JSON, does not belong here: g++ would instantiate them in every unit.
function(sparkd_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "TARGETS;HEADERS")
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE sparkd_options sparkd_generated)
  target_precompile_headers(${name} PRIVATE <algorithm> <chrono> <filesystem> <functional> <future> <map> <optional> <ranges>
                            <set> <thread> <fmt/format.h> <re2/re2.h> <tl/expected.hpp> <sparkd/v1/agent.pb.h>
                            <sparkd/v1/client.pb.h> ${given_HEADERS})
  foreach(target ${given_TARGETS})
    target_precompile_headers(${target} REUSE_FROM ${name})
  endforeach()
endfunction()
