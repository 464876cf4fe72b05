cmake_minimum_required(VERSION 3.25)
project(sparkd VERSION 0.1.0 LANGUAGES C CXX)

option(SPARKD_WERROR "Treat compiler warnings as errors" OFF)
option(SPARKD_STATIC "Link gRPC, Abseil, Protobuf and RE2 statically" ON)
set(SPARKD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)

# Most of a file's time goes to parsing the same headers, so the files of one subfolder are compiled as one unit. Names
# that are private to a file must therefore differ within its subfolder.
function(sparkd_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# A source folder is one library, made of every .cc file below it but main.cc and the payload.
function(sparkd_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$|/agent/payload/")
  add_library(sparkd_${name} STATIC ${sources})
  target_link_libraries(sparkd_${name} PUBLIC sparkd_options ${ARGN})
  sparkd_unite(sparkd_${name})
endfunction()

add_subdirectory(proto)
sparkd_library(core sparkd_model Boost::headers CURL::libcurl yaml-cpp::yaml-cpp PkgConfig::re2
               nlohmann_json::nlohmann_json prometheus-cpp::core)
sparkd_library(platform Boost::headers CURL::libcurl OpenSSL::SSL LibArchive::LibArchive PkgConfig::systemd Threads::Threads)
sparkd_library(daemon sparkd_core sparkd_platform sparkd_api SQLiteCpp)
sparkd_library(agent sparkd_core sparkd_platform sparkd_api ${CMAKE_DL_LIBS})
sparkd_library(cli sparkd_core sparkd_platform sparkd_api CLI11::CLI11)

# Each library, and its tests, precompile the headers that nearly all of its units parse. A header that is rich in
# templates, such as nlohmann's JSON, does not belong here: g++ would instantiate them in every unit.
target_precompile_headers(sparkd_core PUBLIC <algorithm> <chrono> <filesystem> <functional> <map> <optional> <ranges> <set>
                          <fmt/format.h> <re2/re2.h> <tl/expected.hpp> <sparkd/v1/model.pb.h>)
target_precompile_headers(sparkd_daemon PUBLIC <future> <thread> <sparkd/v1/agent.pb.h> <sparkd/v1/client.pb.h>)
target_precompile_headers(sparkd_agent PUBLIC <thread> <sparkd/v1/agent.pb.h>)
target_precompile_headers(sparkd_cli PUBLIC <sparkd/v1/client.pb.h>)

# Only one file uses spdlog. As a shared library, every command would have to load it.
target_link_libraries(sparkd_platform PRIVATE spdlog::spdlog_header_only)
# One of Beast's assertions is wrong about sound input: an empty chunked body that arrives byte by byte.
target_compile_definitions(sparkd_platform PRIVATE BOOST_DISABLE_ASSERTS)
# Every byte that passes the gateway goes through the scanner.
set_source_files_properties(core/gateway/json_scanner.cc PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
# This file needs the kernel's TCP header, which clashes with the C library's.
set_source_files_properties(platform/sockets.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(platform/version.cc PROPERTIES COMPILE_DEFINITIONS SPARKD_VERSION="${PROJECT_VERSION}")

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

sparkd_embed(daemon daemon/web/page.html daemon/web/page.css daemon/web/page.js)
file(GLOB job_scripts CONFIGURE_DEPENDS daemon/experiments/payload/*.py)
sparkd_embed(daemon ${job_scripts})

# A program that runs inside images. The agent carries it inside itself, and no sanitizer's runtime is there.
function(sparkd_payload name folder)
  file(GLOB sources CONFIGURE_DEPENDS agent/payload/${folder}/*.cc)
  add_executable(${name} ${sources})
  target_compile_options(${name} PRIVATE -fno-sanitize=all $<TARGET_PROPERTY:sparkd_options,INTERFACE_COMPILE_OPTIONS>)
  target_include_directories(${name} PRIVATE ${CMAKE_SOURCE_DIR})
  target_link_options(${name} PRIVATE -s -fno-sanitize=all)
  add_dependencies(sparkd_agent ${name})
  set_property(SOURCE agent/runtime/embedded_programs.cc APPEND PROPERTY OBJECT_DEPENDS ${CMAKE_BINARY_DIR}/${name})
endfunction()
set_source_files_properties(agent/runtime/embedded_programs.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

sparkd_payload(entry entry)
sparkd_unite(entry)
target_link_options(entry PRIVATE -static)

# The NCCL probe loads the image's libraries, so it cannot be static. It does without the C++ library instead.
sparkd_payload(nccl-probe nccl_probe)
target_compile_options(nccl-probe PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics -U_GLIBCXX_ASSERTIONS)
target_link_options(nccl-probe PRIVATE -nodefaultlibs)
target_link_libraries(nccl-probe PRIVATE c gcc)

add_executable(sparkd cli/main.cc)
target_link_libraries(sparkd PRIVATE sparkd_cli sparkd_daemon sparkd_agent)
set_target_properties(sparkd PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)

enable_testing()
add_subdirectory(tests EXCLUDE_FROM_ALL)
