cmake_minimum_required(VERSION 3.25)
project(sparkd VERSION 0.2.0 LANGUAGES C CXX)

option(SPARKD_WERROR "Treat compiler warnings as errors" OFF)
option(SPARKD_STATIC "Link gRPC, Abseil, Protobuf and RE2 statically" ON)
set(SPARKD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Units.cmake)

# These files are compiled on their own. Every byte that passes the gateway goes through the scanner, the sockets need
# the kernel's TCP header, which clashes with the C library's, and the console's files change often.
set_source_files_properties(core/gateway/json_scanner.cc platform/sockets.cc platform/version.cc daemon/web/files.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(core/gateway/json_scanner.cc PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(platform/version.cc PROPERTIES COMPILE_DEFINITIONS SPARKD_VERSION="${PROJECT_VERSION}")

# A source folder is one library, made of every .cc file below it but main.cc and the payload, which come below.
function(sparkd_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/(main|embedded_programs)\\.cc$|/agent/payload/")
  add_library(sparkd_${name} STATIC ${sources})
  target_link_libraries(sparkd_${name} PUBLIC sparkd_options ${ARGN})
  sparkd_unite(sparkd_${name})
endfunction()

add_subdirectory(proto)
sparkd_library(core sparkd_model Boost::headers CURL::libcurl yaml-cpp::yaml-cpp PkgConfig::re2
               nlohmann_json::nlohmann_json prometheus-cpp::core)
sparkd_library(platform Boost::headers CURL::libcurl OpenSSL::SSL LibArchive::LibArchive PkgConfig::systemd
               spdlog::spdlog Threads::Threads)
sparkd_library(daemon sparkd_core sparkd_platform sparkd_api SQLiteCpp)
sparkd_library(agent sparkd_core sparkd_platform sparkd_api ${CMAKE_DL_LIBS})
sparkd_library(cli sparkd_core sparkd_platform sparkd_api CLI11::CLI11 PkgConfig::edit)

add_executable(sparkd cli/main.cc)
target_link_libraries(sparkd PRIVATE sparkd_cli sparkd_daemon sparkd_agent)
sparkd_precompile(sparkd_headers TARGETS sparkd_model sparkd_api sparkd_core sparkd_daemon sparkd_agent sparkd_cli sparkd)

# One of Beast's assertions is wrong about sound input: an empty chunked body that arrives byte by byte.
target_compile_definitions(sparkd_platform PRIVATE BOOST_DISABLE_ASSERTS)

# Compiles files into a library: each becomes a string literal in NAME.inc.
function(sparkd_embed library)
  foreach(path ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} content)
    cmake_path(GET path FILENAME name)
    file(CONFIGURE OUTPUT generated/${name}.inc CONTENT "R\"payload(@content@)payload\"\n" @ONLY)
  endforeach()
  target_include_directories(sparkd_${library} PRIVATE ${CMAKE_BINARY_DIR}/generated)
endfunction()

find_file(CHART_JS javascript/chart.js/chart.min.js PATHS /usr/share NO_CMAKE_FIND_ROOT_PATH REQUIRED)
file(GLOB console_files CONFIGURE_DEPENDS daemon/web/console/*)
sparkd_embed(daemon ${console_files} ${CHART_JS})
foreach(path ${console_files} ${CHART_JS})
  cmake_path(GET path FILENAME name)
  string(APPEND console_table "{\"${name}\",\n#include \"${name}.inc\"\n},\n")
endforeach()
file(CONFIGURE OUTPUT generated/console_files.inc CONTENT "${console_table}")

file(GLOB job_scripts CONFIGURE_DEPENDS daemon/experiments/payload/*.py)
sparkd_embed(daemon ${job_scripts})
file(GLOB fast_start_scripts CONFIGURE_DEPENDS agent/payload/fast_start/*.py)
sparkd_embed(agent ${fast_start_scripts} agent/payload/list-flags.sh agent/payload/build/build-image.sh
             agent/payload/build/docker.sh)

# ccache cannot see which programs the assembler puts into this file, and would return an outdated object.
add_library(embedded_programs OBJECT agent/runtime/embedded_programs.cc)
set_target_properties(embedded_programs PROPERTIES CXX_COMPILER_LAUNCHER "")
target_link_libraries(embedded_programs PRIVATE sparkd_options)
target_link_libraries(sparkd_agent PRIVATE embedded_programs)

# A program that runs inside images. The agent carries it inside itself, and no sanitizer's runtime is there.
function(sparkd_payload name folder)
  file(GLOB sources CONFIGURE_DEPENDS agent/payload/${folder}/*.cc)
  add_executable(${name} ${sources})
  target_compile_options(${name} PRIVATE -fno-sanitize=all $<TARGET_PROPERTY:sparkd_options,INTERFACE_COMPILE_OPTIONS>)
  target_include_directories(${name} PRIVATE ${CMAKE_SOURCE_DIR})
  target_link_options(${name} PRIVATE -s -fno-sanitize=all)
  add_dependencies(embedded_programs ${name})
  set_property(SOURCE agent/runtime/embedded_programs.cc APPEND PROPERTY OBJECT_DEPENDS ${CMAKE_BINARY_DIR}/${name})
endfunction()

sparkd_payload(entry entry)
sparkd_unite(entry)
target_link_options(entry PRIVATE -static)

# The NCCL probe loads the image's libraries, so it cannot be static. It does without the C++ library instead.
sparkd_payload(nccl-probe nccl_probe)
target_compile_options(nccl-probe PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics -U_GLIBCXX_ASSERTIONS)
target_link_options(nccl-probe PRIVATE -nodefaultlibs)
target_link_libraries(nccl-probe PRIVATE c gcc)

enable_testing()
add_subdirectory(tests EXCLUDE_FROM_ALL)
