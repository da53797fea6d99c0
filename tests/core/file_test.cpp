#include "core/file.hpp"

#include <doctest/doctest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "support/temporary_folder.hpp"
#include "tinfer/error.hpp"

namespace tinfer {
namespace {

namespace fs = std::filesystem;
using doctest::Contains;

TEST_CASE_FIXTURE(InTemporaryFolder, "a file is read at any offset, and not past its end") {
  write_file(path("a"), "0123456789");
  for (const auto& file : {File::open(path("a")), File::view("0123456789")}) {
    CHECK(file->read(7, 3) == "789");
    CHECK(file->read(10, 0).empty());
    CHECK_THROWS_WITH_AS(file->read(7, 4), Contains("truncated"), Error);
    CHECK_THROWS_AS(file->read(UINT64_MAX, 2), Error);
  }
}

TEST_CASE_FIXTURE(InTemporaryFolder, "a failure to open gives the cause") {
  CHECK_THROWS_WITH_AS(File::open(path("missing")), Contains("No such file"), Error);
  CHECK_THROWS_WITH_AS(File::open(folder), Contains("Is a directory"), Error);
  CHECK_THROWS_WITH_AS(write_file(path("missing/a"), ""), Contains("missing/a: No such file"), Error);
}

TEST_CASE_FIXTURE(InTemporaryFolder, "an open file survives being replaced, and notices being overwritten") {
  write_file(path("a"), "old");
  const auto replaced = File::open(path("a"));
  write_file(path("a"), "new");
  CHECK(replaced->head(3) == "old");

  const auto overwritten = File::open(path("a"));
  fs::resize_file(path("a"), 1);
  CHECK_THROWS_WITH_AS(overwritten->head(3), Contains("overwritten"), Error);
}

TEST_CASE("a pipe can be written and read") {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  write_file("/dev/fd/" + std::to_string(ends[1]), "through a pipe");
  close(ends[1]);
  CHECK(File::open("/dev/fd/" + std::to_string(ends[0]))->read(10, 4) == "pipe");
  close(ends[0]);
}

TEST_CASE_FIXTURE(InTemporaryFolder, "a write that runs out of room leaves the old file and nothing else") {
  write_file(path("a"), "old");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{.rlim_cur = 10, .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  CHECK_THROWS_AS(write_file(path("a"), std::string(20, 'x')), Error);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  CHECK(content("a") == "old");
  CHECK(file_count() == 1);
}

TEST_CASE_FIXTURE(InTemporaryFolder, "writing goes through a link and keeps the permissions") {
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  write_file(path("a"), "old");
  fs::permissions(path("a"), kPrivate);
  fs::create_symlink("a", path("link"));
  write_file(path("link"), "new");
  CHECK(content("a") == "new");
  CHECK(fs::is_symlink(path("link")));
  CHECK(fs::status(path("a")).permissions() == kPrivate);
}

}  // namespace
}  // namespace tinfer
