#include "daemon/store/store.h"

#include <SQLiteCpp/Database.h>

#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

using daemon::Store;

core::Change change_to(uint32_t revision) {
  core::Change change;
  change.workload.set_name("demo");
  change.workload.add_groups()->set_revision(revision);
  change.record(core::EventType::kRun, "bytes \xff stay");
  return change;
}

v1::Revision revision_with_mod(uint32_t number) {
  v1::Revision revision;
  revision.set_number(number);
  revision.mutable_launch()->add_mods()->set_digest(std::to_string(number));
  return revision;
}

TEST(Store, StopsGrowingOnceItHasAllTheEventsThatItKeeps) {
  const TempFolder folder;
  core::Change change = change_to(1);
  change.events.resize(Store::kEventsKept / 4, change.events.front());
  const auto size_after = [&](int saves) {
    for (; saves > 0; --saves) must(must(Store::open(folder.path())).save(change, nullptr));
    return std::filesystem::file_size(folder / "sparkd.db");
  };
  const uintmax_t half = size_after(2);
  const uintmax_t full = size_after(3);
  EXPECT_GT(full, half * 3 / 2);
  EXPECT_LT(size_after(3), full * 21 / 20);
}

TEST(Store, WhatWasSavedIsThereAfterReopening) {
  const TempFolder folder;
  const v1::Revision revision = revision_with_mod(7);
  must(must(Store::open(folder.path())).save(change_to(7), &revision));

  Store store = must(Store::open(folder.path()));
  EXPECT_EQ(must(store.load()).workloads.at("demo").groups(0).revision(), 7);
  EXPECT_THAT(must(store.digests()), ElementsAre("7"));
  EXPECT_EQ(must(store.events("demo", 0, 10)).at(0).message(), "bytes \xff stay");
  EXPECT_THAT(must(store.events("other", 0, 10)), IsEmpty());

  core::Change removal = change_to(7);
  removal.workload.clear_groups();
  must(store.save(removal, nullptr));
  EXPECT_THAT(must(store.load()).workloads, IsEmpty());
  EXPECT_THAT(must(store.digests()), IsEmpty());
}

TEST(Store, OldRevisionsGoUnlessAGroupRunsThem) {
  const TempFolder folder;
  Store store = must(Store::open(folder.path()));
  for (const uint32_t number : {1, 2, Store::kRevisionsKept + 5}) {
    const v1::Revision revision = revision_with_mod(number);
    must(store.save(change_to(1), &revision));
  }
  EXPECT_THAT(must(store.digests()), ElementsAre("1", "105"));
}

TEST(Store, ADatabaseOfFormatTwoIsMigratedWholeAndKeepsAnExperimentsFiles) {
  const TempFolder folder;
  const v1::Revision revision = revision_with_mod(7);
  must(must(Store::open(folder.path())).save(change_to(7), &revision));
  SQLite::Database(folder / "sparkd.db", SQLite::OPEN_READWRITE)
      .exec("DROP TABLE settings; DROP TABLE experiments; PRAGMA user_version = 2");

  v1::Experiment experiment;
  experiment.set_name("b");
  experiment.add_variants()->add_points()->set_output_digest("8");
  must(must(Store::open(folder.path())).set_experiment(experiment));
  Store store = must(Store::open(folder.path()));
  EXPECT_EQ(must(store.load()).workloads.at("demo").groups(0).revision(), 7);
  EXPECT_EQ(must(store.experiments()).at(0).name(), "b");
  EXPECT_THAT(must(store.digests()), ElementsAre("7", "8"));
  must(store.remove_experiment("b"));
  EXPECT_THAT(must(store.digests()), ElementsAre("7"));
}

TEST(Store, ADatabaseOfFormatOneIsMigratedWhole) {
  const TempFolder folder;
  const v1::Revision revision = revision_with_mod(7);
  must(must(Store::open(folder.path())).save(change_to(7), &revision));
  SQLite::Database(folder / "sparkd.db", SQLite::OPEN_READWRITE)
      .exec(
          "DROP TABLE settings; DROP TABLE experiments; DROP TABLE aliases; DROP TABLE api_keys; PRAGMA user_version = "
          "1");

  v1::Alias alias;
  alias.set_name("coding");
  must(must(Store::open(folder.path())).set_alias(alias));
  const Store store = must(Store::open(folder.path()));
  EXPECT_EQ(must(store.load()).workloads.at("demo").groups(0).revision(), 7);
  EXPECT_THAT(must(store.digests()), ElementsAre("7"));
  EXPECT_TRUE(must(store.directory()).aliases.contains("coding"));
}

TEST(Store, ANewerOrDamagedDatabaseIsRefusedAndLeftAlone) {
  const TempFolder folder;
  SQLite::Database(folder / "sparkd.db", SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE).exec("PRAGMA user_version = 99");
  const std::string newer = must(platform::read_file(folder / "sparkd.db"));
  EXPECT_THAT(error_of(Store::open(folder.path())), HasSubstr("format 99"));
  EXPECT_EQ(must(platform::read_file(folder / "sparkd.db")), newer);

  const std::string noise(5000, 'x');
  folder.write("sparkd.db", noise);
  EXPECT_THAT(error_of(Store::open(folder.path())), HasSubstr("is damaged"));
  EXPECT_EQ(must(platform::read_file(folder / "sparkd.db")), noise);
}

}  // namespace
}  // namespace sparkd::test
