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

// Returns a change that runs revision `running`, and adds revision `number` with a mod whose digest is that number.
std::vector<core::Change> adding_revision(uint32_t number, uint32_t running) {
  core::Change change = change_to(running);
  change.revision.emplace().set_number(number);
  change.revision->mutable_launch()->add_mods()->set_digest(std::to_string(number));
  return {change};
}

TEST(Store, StopsGrowingOnceItHasAllTheEventsThatItKeeps) {
  const TempFolder folder;
  core::Change change = change_to(1);
  change.events.resize(Store::kEventsKept / 4, change.events.front());
  const auto size_after = [&](int saves) {
    for (; saves > 0; --saves) must(must(Store::open(folder.path())).save({&change, 1}));
    return std::filesystem::file_size(folder / "sparkd.db");
  };
  const uintmax_t half = size_after(2);
  const uintmax_t full = size_after(3);
  EXPECT_GT(full, half * 3 / 2);
  EXPECT_LT(size_after(3), full * 21 / 20);
}

TEST(Store, KeepsOnlyTheLatestRequestsAndUsageRowsAndSumsThose) {
  const TempFolder folder;
  Store store = must(Store::open(folder.path()));
  std::vector<v1::UsageRow> rows(Store::kUsageRowsKept + 10);
  for (size_t at = 0; at < rows.size(); ++at) {
    rows[at].set_day(fmt::format("{}-01-01", 1000 + (at / 1000)));
    rows[at].set_key(at < 10 ? "oldest" : "k");
    rows[at].set_model(std::to_string(at % 1000));
    rows[at].mutable_tokens()->set_prompt(uint64_t{1} << 33U);
  }
  must(store.add_requests(std::vector<v1::RequestEntry>(core::kRequestsKept + 10), rows));
  must(store.add_requests({}, {&rows.back(), 1}));
  v1::RequestsQuery all;
  all.set_limit(1'000'000);
  EXPECT_EQ(must(store.requests(all, 0)).requests(0).id(), 11U);
  v1::UsageQuery query;
  query.set_model("9");
  const v1::UsageRows sums = must(store.usage(query));
  ASSERT_EQ(sums.rows_size(), 1);
  EXPECT_EQ(sums.rows(0).tokens().prompt(), uint64_t{101} << 33U);
  query.set_daily(true);
  EXPECT_EQ(must(store.usage(query)).rows_size(), 100);
  query.set_days(30);
  EXPECT_EQ(must(store.usage(query)).rows_size(), 0);
}

TEST(Store, WhatWasSavedIsThereAfterReopening) {
  const TempFolder folder;
  must(must(Store::open(folder.path())).save(adding_revision(7, 7)));

  Store store = must(Store::open(folder.path()));
  EXPECT_EQ(must(store.load()).workloads.at("demo").groups(0).revision(), 7);
  EXPECT_THAT(must(store.digests()), ElementsAre("7"));
  EXPECT_EQ(must(store.events("demo", 0, 10)).at(0).message(), "bytes \xff stay");
  EXPECT_THAT(must(store.events("other", 0, 10)), IsEmpty());

  core::Change removal = change_to(7);
  removal.workload.clear_groups();
  must(store.save({&removal, 1}));
  EXPECT_THAT(must(store.load()).workloads, IsEmpty());
  EXPECT_THAT(must(store.digests()), IsEmpty());
}

TEST(Store, OldRevisionsGoUnlessAGroupRunsThem) {
  const TempFolder folder;
  Store store = must(Store::open(folder.path()));
  for (const uint32_t number : {1, 2, Store::kRevisionsKept + 5}) {
    must(store.save(adding_revision(number, 1)));
  }
  EXPECT_THAT(must(store.digests()), ElementsAre("1", "105"));
}

TEST(Store, ADatabaseOfFormatThreeIsMigratedWholeAndKeepsAnExperimentsFiles) {
  const TempFolder folder;
  must(must(Store::open(folder.path())).save(adding_revision(7, 7)));
  SQLite::Database(folder / "sparkd.db", SQLite::OPEN_READWRITE)
      .exec(
          "DROP TABLE settings; DROP TABLE profiles; DROP TABLE requests; DROP TABLE usage; DROP TABLE samples; PRAGMA "
          "user_version = 3");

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

TEST(Store, AProfileKeepsItsFilesWithoutItsDeployment) {
  const TempFolder folder;
  Store store = must(Store::open(folder.path()));
  v1::Profile profile;
  profile.set_name("day");
  profile.add_members()->mutable_revision()->mutable_launch()->add_mods()->set_digest("ab");
  must(store.set_profile(profile));
  EXPECT_THAT(must(store.digests()), ElementsAre("ab"));
  must(store.remove_profile("day"));
  EXPECT_THAT(must(store.digests()), IsEmpty());
}

TEST(Store, AFormatThatNoReleaseWroteIsRefused) {
  const TempFolder folder;
  SQLite::Database(folder / "sparkd.db", SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE).exec("PRAGMA user_version = 2");
  EXPECT_THAT(error_of(Store::open(folder.path())), HasSubstr("format 2, which no release"));
}

TEST(Store, SeveralChangesAreSavedTogetherOrNotAtAll) {
  const TempFolder folder;
  Store store = must(Store::open(folder.path()));
  std::vector<core::Change> changes{change_to(1), change_to(1)};
  changes[1].workload.set_name("second");
  SQLite::Database other(folder / "sparkd.db", SQLite::OPEN_READWRITE);
  other.exec(
      "CREATE TRIGGER refuse BEFORE INSERT ON workloads WHEN NEW.name = 'second' BEGIN SELECT RAISE(ABORT, 'no'); END");
  EXPECT_FALSE(store.save(changes));
  EXPECT_THAT(must(store.load()).workloads, IsEmpty());
  other.exec("DROP TRIGGER refuse");
  must(store.save(changes));
  EXPECT_EQ(must(store.load()).workloads.size(), 2);
}

TEST(Store, AReadOnlyConnectionSeesEachWriteAndMakesNone) {
  const TempFolder folder;
  Store writer = must(Store::open(folder.path()));
  Store store = must(Store::open_read_only(folder.path()));
  EXPECT_THAT(must(store.digests()), IsEmpty());
  EXPECT_FALSE(store.set_held(true));
  must(writer.save(adding_revision(7, 7)));
  v1::Alias alias;
  alias.set_name("coding");
  must(writer.set_alias(alias));
  EXPECT_EQ(must(store.load()).workloads.at("demo").groups(0).revision(), 7);
  EXPECT_THAT(must(store.digests()), ElementsAre("7"));
  EXPECT_TRUE(must(store.gateway_config()).aliases.contains("coding"));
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
