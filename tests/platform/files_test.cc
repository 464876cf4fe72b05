#include "platform/blob_store.h"
#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

using namespace platform;
using namespace std::chrono_literals;

TEST(Files, ReadingStopsAtTheLimit) {
  EXPECT_THAT(error_of(read_file("/dev/zero", 2048)), HasSubstr("limit of 2 KiB"));
}

TEST(Files, ADurableWriteLeavesOnlyItsFile) {
  const TempFolder folder;
  must(write_file_durably(folder / "a", "old"));
  must(write_file_durably(folder / "a", "new"));
  EXPECT_THAT(list_folder(folder.path()), ElementsAre("a"));
  EXPECT_EQ(must(read_file(folder / "a")), "new");
}

TEST(BlobStore, NoticesDamageAndMendsItOnTheNextPut) {
  const TempFolder folder;
  const BlobStore blobs(folder.path());
  const std::string digest = must(blobs.put("abc"));
  EXPECT_EQ(digest, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  folder.write(digest, "abd");
  EXPECT_THAT(error_of(blobs.get(digest)), HasSubstr("damaged"));
  must(blobs.put("abc"));
  EXPECT_EQ(must(blobs.get(digest)), "abc");
}

TEST(BlobStore, ADigestIsNeverAPath) {
  const TempFolder folder;
  folder.write("secret", "x");
  must(make_folder(folder / "blobs"));
  EXPECT_FALSE(BlobStore(folder / "blobs").has("../secret"));
}

TEST(BlobStore, SweepsOnlyWhatIsOldAndUnwanted) {
  const TempFolder folder;
  const BlobStore blobs(folder.path());
  const std::string kept = must(blobs.put("kept"));
  const std::string other = must(blobs.put("other"));
  blobs.sweep({kept}, 1h);
  EXPECT_TRUE(blobs.has(other));
  blobs.sweep({kept}, -1h);
  EXPECT_THAT(list_folder(folder.path()), ElementsAre(kept));
}

}  // namespace
}  // namespace sparkd::test
