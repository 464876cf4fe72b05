#include "agent/rank/record_store.h"

#include "core/lifecycle/rank_lifecycle.h"

namespace sparkd::agent {

Result<std::vector<v1::RankRecord>> RecordStore::load() const {
  std::vector<v1::RankRecord> records;
  for (const std::string& group : platform::list_folder(folder_)) {
    const Path file = folder_of(group) / "record";
    if (!platform::exists(file)) continue;  // Nothing is started before its record is on disk.
    v1::RankRecord& record = records.emplace_back();
    if (!record.ParseFromString(TRY(platform::read_file(file))) || record.report().group() != group) {
      return fail("the rank's record is damaged",
                  "stop the rank by hand if it runs, then delete the folder that holds this file", file);
    }
    TRY(platform::check_format(record.format(), core::RankLifecycle::kRecordFormat, file));
  }
  return records;
}

Result<> RecordStore::save(v1::RankRecord record) const {
  // An engine's last lines may hold a secret, which only the controller can mask.
  if (record.report().has_fault()) record.mutable_report()->mutable_fault()->clear_output();
  if (record.report().has_step_error()) record.mutable_report()->mutable_step_error()->clear_output();
  record.mutable_report()->clear_clues();
  record.mutable_report()->clear_stacks();
  // Others may traverse the folder, since a local rank can run as another user than the agent.
  TRY(platform::make_folder(folder_, 0711));
  TRY(platform::make_folder(folder_of(record.report().group()), 0711));
  return platform::write_file_durably(folder_of(record.report().group()) / "record", record.SerializeAsString());
}

}  // namespace sparkd::agent
