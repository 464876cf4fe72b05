# Only libraries that both Debian 12 and Ubuntu 24.04 ship. scripts/install-packages names their packages.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(LibArchive REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
set(Protobuf_USE_STATIC_LIBS ${SPARKD_STATIC})
find_package(Protobuf REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(SQLiteCpp CONFIG REQUIRED)
find_package(tl-expected CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_path(TOMLPLUSPLUS_INCLUDE toml++/toml.h REQUIRED)  # Only its headers are used.
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
pkg_check_modules(edit REQUIRED IMPORTED_TARGET libedit)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

# RE2's pkg-config file may ask for an older language standard.
set_property(TARGET PkgConfig::re2 PROPERTY INTERFACE_COMPILE_OPTIONS "")

# gRPC and Abseil are fifty shared libraries. Binding them doubles the time of every command, and costs an agent 3 MB.
if(SPARKD_STATIC)
  foreach(package grpc re2)
    list(TRANSFORM ${package}_STATIC_LIBRARIES REPLACE "^(grpc.*|gpr|upb|address_sorting|re2|absl_.*)$" "-l:lib\\1.a")
    set_property(TARGET PkgConfig::${package} PROPERTY INTERFACE_LINK_LIBRARIES ${${package}_STATIC_LIBRARIES})
  endforeach()
endif()

# yaml-cpp 0.7 exports its target without a namespace.
if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()
