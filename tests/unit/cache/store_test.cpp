#include "cache/store.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <vector>

#include "tests/support/temporary_folder.h"

namespace sglk::cache {
namespace {

namespace fs = std::filesystem;

class StoreTest : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root); }

  const fs::path root = new_temporary_folder();
  const Store store{root / "not" / "yet", Sharing::kPrivate};
  const Key key{.label = "gfx942.kernel.bf16", .text = "one"};
  const Key other_key{.label = key.label, .text = "two"};
};

TEST_F(StoreTest, LookingCreatesNothing) {
  EXPECT_EQ(store.get(key), std::nullopt);
  EXPECT_TRUE(store.files().empty());
  EXPECT_TRUE(fs::is_empty(root));
}

TEST_F(StoreTest, KeysWithOneLabelAreKeptApart) {
  store.put(key, "old");
  store.put(other_key, "other");
  store.put(key, "new");
  EXPECT_EQ(store.get(key), "new");
  EXPECT_EQ(store.get(other_key), "other");
  EXPECT_EQ(store.files().size(), 2);
}

TEST_F(StoreTest, ANameIsNotTrustedForItsKey) {
  store.put(other_key, "other");
  fs::rename(store.path_of(other_key), store.path_of(key));
  EXPECT_THROW(store.get(key), DamagedEntry);
}

TEST_F(StoreTest, AFailedPutLeavesNothingBehind) {
  fs::create_directories(store.path_of(key) / "in the way");
  EXPECT_THROW(store.put(key, "code"), std::system_error);
  EXPECT_EQ(std::distance(fs::directory_iterator(store.folder()), {}), 1);
}

TEST_F(StoreTest, ALockIsAFileOnlyWhileItIsHeld) {
  {
    const WorkLock lock = store.lock(key, {});
    EXPECT_TRUE(lock.held());
    ASSERT_EQ(store.files().size(), 1);
    EXPECT_EQ(store.files()[0].kind, StoredFile::kLock);
  }
  EXPECT_TRUE(fs::is_empty(store.folder()));
}

TEST_F(StoreTest, OnlyOurOwnNamesAreListed) {
  store.put(key, "code");
  const std::string entry = store.path_of(key).filename(), hash = "0123456789abcdef";
  const std::string lock = entry + ".lock", temporary = entry + "." + hash + ".tmp";
  const std::vector<std::string> names{lock,
                                       temporary,
                                       entry + ".tmp",
                                       entry + ".bak",
                                       "copy of " + entry,
                                       "." + hash + ".sglk",
                                       hash + ".sglk",
                                       "a." + hash + "0.sglk",
                                       "a." + hash + ".tmp",
                                       "notes.sglk",
                                       "pip.lock"};
  for (const std::string& name : names) {
    std::ofstream(store.folder() / name) << "text";
  }

  std::map<std::string, StoredFile::Kind> found;
  for (const StoredFile& file : store.files()) {
    EXPECT_EQ(file.label, key.label);
    found[file.path.filename()] = file.kind;
  }
  const std::map<std::string, StoredFile::Kind> expected{
      {entry, StoredFile::kEntry}, {lock, StoredFile::kLock}, {temporary, StoredFile::kTemporary}};
  EXPECT_EQ(found, expected);
}

}  // namespace
}  // namespace sglk::cache
