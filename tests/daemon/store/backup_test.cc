#include "daemon/store/backup.h"

#include "daemon/store/store.h"
#include "platform/blob_store.h"
#include "platform/state_folders.h"
#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

TEST(Backup, IsMadeBesideTheWriterAndRestoresHeldWithItsBlobs) {
  const TempFolder folder;
  daemon::Store store = must(daemon::Store::open(folder.path()));
  for (const char* name : {platform::kAuthorityFile, platform::kAuthorityKeyFile, platform::kWebTokenFile})
    folder.write(name, name);
  v1::Blob tuned;
  tuned.set_name("tuned.json");
  tuned.set_digest(must(platform::BlobStore(folder / "blobs").put("{}")));
  must(store.add_tuned({tuned}));

  std::string bytes;
  must(daemon::stream_backup(folder.path(), [&](std::string_view piece) {
    bytes += piece;
    return store.remove_tuned({tuned}).has_value();
  }));
  const TempFolder other;
  other.write("backup", bytes);
  EXPECT_THAT(must(daemon::list_backup(other / "backup")).tuned(), ElementsAre("tuned.json"));
  EXPECT_EQ(must(daemon::restore_backup(other / "backup", other / "state")), Path());
  EXPECT_TRUE(must(must(daemon::Store::open(other / "state")).load()).held);
  EXPECT_EQ(must(platform::BlobStore(other / "state/blobs").get(tuned.digest())), "{}");
}

}  // namespace
}  // namespace sparkd::test
