# One set of flags serves users, tests and CI, so all three share a compiler cache.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# char is unsigned on arm64, the real target. Most of an agent's memory is its code, so that is kept small.
add_compile_options(-Os -fPIE -funsigned-char -fstack-protector-strong -ffunction-sections -fvisibility=hidden)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(LINKER:--as-needed LINKER:--gc-sections)

if(SPARKD_SANITIZE)
  # Unoptimised, it builds in half the time, and no access is optimised away.
  add_compile_options(-O0 -g1 -fsanitize=${SPARKD_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${SPARKD_SANITIZE})
endif()

find_program(CCACHE ccache)
if(CCACHE)
  # In its depend mode, ccache does not run the preprocessor a second time.
  set(settings CCACHE_BASEDIR=${CMAKE_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1)
  if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    # Without this, ccache stores nothing that uses a precompiled header.
    list(APPEND settings CCACHE_SLOPPINESS=pch_defines,time_macros)
  endif()
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env ${settings} ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD AND NOT CMAKE_CROSSCOMPILING)
  # The code that runs at start is kept together. Spread out, it maps nearly the whole program into an idle agent.
  add_link_options(-fuse-ld=mold LINKER:-z,keep-text-section-prefix)
endif()

add_library(sparkd_options INTERFACE)
target_include_directories(sparkd_options INTERFACE ${CMAKE_SOURCE_DIR})
target_compile_options(sparkd_options INTERFACE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                                                $<$<BOOL:${SPARKD_WERROR}>:-Werror>)
target_link_libraries(sparkd_options INTERFACE fmt::fmt tl::expected)
