#include "core/assets/kernels.h"

#include "core/assets/asset.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(Kernels, WhatACompilerNeedsMayBeCopied) {
  for (const char* path : {"cache/TMPQ5ZLK3A7B/add.cubin", "cache/ABC/__grp__add.json", "121a/cached_ops/moe/moe.so",
                           "121a/cached_ops/moe/.ninja_log", "121a/cached_ops/moe/.ninja_deps", "ops/block/logits.o",
                           "torch_compile_cache/1f/rank_0_0/backbone/computation_graph.py"})
    EXPECT_TRUE(is_kernel_file(".cache/any", path)) << path;
  EXPECT_TRUE(is_kernel_file(kDriverCache, "index"));
}

TEST(Kernels, WhatBelongsToOneNodeIsNeverCopied) {
  for (const char* path : {"flashinfer_autotune_cache/0.6/rank_0.json",
                           "cache/ABC/add.autotune.json",
                           "AutoTuner/a/b",
                           "ab/cab.best_config",
                           "startup_plan/1f.json",
                           "a/startup_plan_1f.json",
                           "121a/flashinfer_jit.log",
                           "logs/a",
                           "ops/moe.lock",
                           "locks/a",
                           "ops/lock",
                           "ops/.ninja_lock",
                           "ops/tmp/a",
                           "cache/ABC/tmp.pid_7_1f/add.cubin",
                           "ab/.7.1403.tmp",
                           "a/tmpx8_k2m1q",
                           ".sparkd-incoming/a/b",
                           "gpu_p2p_access_cache_for_0.json",
                           "index",
                           "../a/b",
                           "/a/b"})
    EXPECT_FALSE(is_kernel_file(".cache/any", path)) << path;
}

TEST(Kernels, OnlyAnImageThatHasUsedTheCacheOwnsAnyOfIt) {
  v1::HashCacheFile cache;
  EXPECT_EQ(kernels_since(cache, "one"), 0) << "what was there before sparkd";
  (*cache.mutable_first_used_ns())["one"] = 7;
  EXPECT_EQ(kernels_since(cache, "one"), 7);
  EXPECT_EQ(kernels_since(cache, "two"), std::nullopt);
}

TEST(Kernels, AFolderIsOfferedWholeIfItIsRecentAndAtRest) {
  constexpr int64_t kSecond = 1'000'000'000;
  std::vector<CacheFile> files;
  const auto add = [&](const char* path, int64_t written_s, int64_t changed_s) {
    files.push_back({{}, changed_s * kSecond});
    files.back().file.set_path(path);
    files.back().file.set_written_ns(written_s * kSecond);
  };
  add("old/a", 10, 10);
  add("old/a.log", 60, 60);
  add("rebuilt/source", 10, 10);
  add("rebuilt/object", 60, 60);
  add("copied/a", 10, 60);
  add("busy/a", 60, 60);
  add("busy/b", 99, 99);
  add("from_a_fast_clock/a", 500, 60);
  Strings paths;
  for (const v1::File& file : select_kernels(".triton", files, 50 * kSecond, 100 * kSecond))
    paths.push_back(file.path());
  EXPECT_THAT(paths, ElementsAre("rebuilt/source", "rebuilt/object", "copied/a", "from_a_fast_clock/a"));
}

TEST(Kernels, OnlyARankThatSharesThemAsksForThem) {
  v1::RankSpec spec;
  spec.mutable_sandbox()->set_image("image");
  spec.add_caches(".triton");
  EXPECT_THAT(fetch_request_of(spec, "a").kernel_caches(), IsEmpty());
  spec.set_shares_kernels(true);
  EXPECT_THAT(fetch_request_of(spec, "a").kernel_caches(), ElementsAre(".triton"));
}

}  // namespace
}  // namespace sparkd::test
